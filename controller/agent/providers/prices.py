"""What tokens cost: the user's own prices, or those that genai-prices lists for the model."""

from collections.abc import Callable

from ....errors import bad_usage
from ....receipts.usage import Tokens
from .settings import Settings

Price = Callable[[Tokens], float]
CLOUDS = {"bedrock": "aws", "vertex": "google"}


def known_price(settings: Settings) -> Price | None:
    if settings.price_input is not None and settings.price_output is not None:
        return _given(settings, settings.price_input, settings.price_output)
    if settings.provider == "fake":
        return lambda _: 0.0
    return None if settings.is_local else _listed(settings)


def find_price(settings: Settings) -> Price:
    """For a cost cap, which is refused where it cannot be measured."""
    if price := known_price(settings):
        return price
    raise bad_usage(
        f"max_cost_usd cannot be measured: no price is known for {settings.model} with these settings.",
        "Set LLM_PRICE_INPUT and LLM_PRICE_OUTPUT (dollars for a million tokens), or use max_total_tokens.",
    )


def require_prices(settings: Settings) -> None:
    for model in settings.models:
        find_price(settings.with_model(model))


def _listed(settings: Settings) -> Price | None:
    import genai_prices  # slow to import

    def listed(tokens: Tokens, speed: str = settings.speed) -> float:
        for_an_hour = {"cache_write_1h_tokens": tokens.cache_write} if settings.prompt_cache_ttl == "1h" else {}
        usage = genai_prices.Usage(
            input_tokens=max(tokens.input or 0, (tokens.cached or 0) + (tokens.cache_write or 0)),
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_write,
            output_tokens=tokens.output,
            **for_an_hour,
        )
        cloud, context = CLOUDS.get(settings.provider), {"speed": speed}
        if cloud:
            found = genai_prices.calc_price(usage, settings.model, provider_id=cloud, price_context=context)
            return float(found.total_price)
        found = genai_prices.calc_price(usage, settings.model, provider_api_url=settings.base, price_context=context)
        return float(found.total_price)

    sample = Tokens(input=1000, output=1000)
    try:
        # Fast mode always costs more, so a list that does not say so does not know its price.
        return listed if listed(sample) > (listed(sample, "standard") if settings.speed == "fast" else 0) else None
    except LookupError:
        return None


def _given(settings: Settings, per_input: float, per_output: float) -> Price:
    # Where the user is silent, assume the dearest that vendors charge, so that the cap errs on the safe side.
    per_cached = per_input if settings.price_cached is None else settings.price_cached
    per_write = 2 * per_input if settings.price_cache_write is None else settings.price_cache_write

    def price(tokens: Tokens) -> float:
        cached, written = tokens.cached or 0, tokens.cache_write or 0
        fresh = max(0, (tokens.input or 0) - cached - written)
        return (fresh * per_input + cached * per_cached + written * per_write + (tokens.output or 0) * per_output) / 1e6

    return price
