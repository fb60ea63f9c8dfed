"""What a horizon has used of its limits."""

from collections.abc import Mapping, Sequence

from .stored import Frozen


class Tokens(Frozen):
    """None means that the provider did not report it. `input` includes `cached` and `cache_write`."""

    input: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    output: int | None = None

    @property
    def total(self) -> int:
        return (self.input or 0) + (self.output or 0)

    @property
    def reported(self) -> bool:
        return self.input is not None and self.output is not None

    def __add__(self, more: "Tokens") -> "Tokens":
        counts = {name: getattr(more, name) for name in Tokens.model_fields if getattr(more, name) is not None}
        return self.model_copy(update={name: (getattr(self, name) or 0) + count for name, count in counts.items()})

    def shown(self) -> dict[str, int | str]:
        counts = {name: getattr(self, name) for name in Tokens.model_fields}
        return {name: "unknown" if count is None else count for name, count in counts.items()}


class Usage(Frozen):
    provider_attempts: int = 0
    commits: int = 0
    rows: Sequence[str] = []
    turns: Mapping[str, int] = {}
    tokens: Tokens = Tokens()
    cost_usd: float = 0.0
    # Replies whose price or usage nobody knows, and which `cost_usd` therefore lacks.
    unpriced: int = 0
    # Time that the machine slept while at work, which the clock does not count.
    slept_seconds: float = 0.0
    # Held for requests in flight, and kept for those whose usage was lost: caps count both.
    reserved_tokens: int = 0
    reserved_usd: float = 0.0
    events: int = 0
    # The models that each role has been asked with.
    models: Mapping[str, Sequence[str]] = {}

    @property
    def shown_cost(self) -> float | str:
        return "unknown" if self.unpriced else self.cost_usd

    @property
    def capped_tokens(self) -> int:
        return self.tokens.total + self.reserved_tokens

    @property
    def capped_usd(self) -> float:
        return self.cost_usd + self.reserved_usd

    def against_caps(self) -> dict[str, float]:
        return {"max_total_tokens": self.capped_tokens, "max_cost_usd": self.capped_usd}

    def spending(self) -> "Usage":
        """What the caps on tokens and money count. A horizon starts with its planning's."""
        spent = ("tokens", "cost_usd", "unpriced", "reserved_tokens", "reserved_usd", "models")
        return Usage.model_validate(self.model_dump(include=set(spent)))
