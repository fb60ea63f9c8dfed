"""How long to wait before a failed request is sent again, and when to give up."""

import random

from ...errors import Exit, Stop
from ..providers.provider import Provider
from ..providers.wire import ProviderError

USUAL_RETRIES = 4
LONGEST_PAUSE_SECONDS = 120
BUSY = (429, 503, 529)


def pause_before_retry(error: ProviderError, retries: int, provider: Provider, *, worked_earlier: bool) -> float:
    """Raises a stop where another attempt is of no use. Only the caps end the wait for an outage."""
    allowed = provider.settings.max_retries
    is_known_to_work = provider.has_answered or (worked_earlier and error.status in BUSY)
    is_patient = allowed is None and error.trouble == "outage" and is_known_to_work
    if error.trouble in ("permanent", "context_full", "limit_too_high") or (
        not is_patient and retries >= (USUAL_RETRIES if allowed is None else allowed)
    ):
        raise Stop(error.code, f"The provider failed: {error.cause.rstrip('.')}.", error.fix or _fix(error))
    if error.trouble == "cut_off":
        return 0
    if error.retry_after is not None:
        return error.retry_after if is_patient else min(error.retry_after, LONGEST_PAUSE_SECONDS)
    return min(LONGEST_PAUSE_SECONDS, 0.5 * 2.0 ** min(retries, 10)) * random.uniform(0.5, 1)


def _fix(error: ProviderError) -> str:
    if error.trouble == "context_full":
        return "The task and its reply do not fit: lower --max-tokens, or use a model or server with a larger context."
    if error.trouble in ("cut_off", "limit_too_high"):
        return "Raise --max-tokens." if error.trouble == "cut_off" else "Lower --max-tokens."
    if error.status in (401, 403):
        return "Check the API key (LLM_API_KEY)."
    if error.status == 404:
        return "Check --model, and that --api-base ends in /v1."
    if error.code == Exit.PROVIDER_UNREACHABLE:
        return "Check --api-base, and that the server is running."
    return "Fix that, or choose another --model." if error.trouble == "permanent" else "Wait a little."
