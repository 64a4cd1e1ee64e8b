"""Whose fault an error is, going by its words and its HTTP status. Vendors share most of both."""

import re

# This is a 403 at times, but the login is good and other models will answer.
NO_SUCH_MODEL = r"(not|n['’]t) have access to (the |this )?model|model_not_found"
# The words come first, as a spend limit can be a 400 or a 403, and a rejected key a 400.
SIGNS = {
    "usage_limit": (
        r"usage limit|spend(ing)? (cap|limit)|credit balance|out of credits|insufficient_quota"
        r"|quota exceeded|exceeded your current quota|exhausted your|RESOURCE_EXHAUSTED"
        r"|billing.hard.limit|budget has been exceeded"
    ),
    "auth": (
        r"Missing environment variable|not logged in|(log|sign)(ging|ing)? ?in again|refresh token"
        r"|API.key.(not valid|invalid|expired)|UNAUTHENTICATED|invalid_grant|ExpiredToken"
        r"|(token|credentials?|session)\b.{0,40}\bexpired|not load .{0,20}credentials"
        r"|disabled organization|organization has been disabled|(account|workspace).deactivated"
        r"|To use Codex with your ChatGPT plan|IneligibleTier|no longer supported for Gemini"
    ),
    # Codex calls the first a disconnection, but to wait would not help.
    "agent_error": f"Incomplete response returned|{NO_SUCH_MODEL}",
}
SIGNS_WITHOUT_STATUS = {
    "usage_limit": r"rate limit|quota",
    "unreachable": (
        r"waiting for network|high demand|stream disconnected|at capacity|error sending"
        r"|fetch failed|overloaded|request timed out|connection failed"
    ),
}
# These blame what was sent, which includes all of a conversation that is resumed.
BAD_REQUEST = (400, 413)


def cause_of_error(said: str, status: int | None = None) -> str:
    for cause, signs in (*SIGNS.items(), *(() if status else SIGNS_WITHOUT_STATUS.items())):
        if re.search(signs, said, re.IGNORECASE):
            return cause
    return cause_of_status(status) if status else "agent_error"


def cause_of_status(status: int | None) -> str:
    """With no status, the service never replied."""
    if status in (401, 403, 407):
        return "auth"
    if status in (402, 429):
        return "usage_limit"
    return "unreachable" if status is None or status == 408 or status >= 500 else "agent_error"


def api_trouble(status: int | None) -> tuple[str, str]:
    """The cause and detail for an agent that is retrying."""
    reply = f"HTTP {status}" if status else "no reply"
    return cause_of_status(status), f"the API keeps failing: {reply}"
