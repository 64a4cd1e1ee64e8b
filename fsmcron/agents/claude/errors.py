"""Claude Code's kinds of error, as causes."""

import re

from fsmcron.agents.causes import NO_SUCH_MODEL, cause_of_error

# The other kinds are invalid_request, model_not_found, max_output_tokens and unknown.
API_ERRORS = {
    "authentication_failed": "auth",
    "oauth_org_not_allowed": "auth",
    "account_on_hold": "auth",
    "verification_required": "auth",
    "cloud_credential_error": "auth",
    "rate_limit": "usage_limit",
    "billing_error": "usage_limit",
    "server_error": "unreachable",
    "overloaded": "unreachable",
}
# Any other reason for not starting is the fault of its set-up.
STARTUP_FAILURES = {
    "org_verify_failed": "auth",
    "org_pin_mismatch": "auth",
    "org_pin_api_key_conflict": "auth",
    "org_config_refused": "auth",
    "org_signin_ended": "auth",
    "gateway_signin_required": "auth",
    "gateway_access_denied": "auth",
    "org_config_required_unavailable": "unreachable",
    "remote_settings_required_unavailable": "unreachable",
    "sandbox_required_unavailable": "sandbox",
}
REMEDIES = {"bypass_root": "run fsmcron as an ordinary user, or use another tier"}
FAMILIES = ("opus", "sonnet", "haiku", "fable")


def cause_of(kind: str | None, said: str) -> str:
    if re.search(NO_SUCH_MODEL, said, re.IGNORECASE):
        return "agent_error"
    return API_ERRORS.get(kind or "") or cause_of_error(said, status_in(said))


def startup_failure(reason: str, said: str) -> tuple[str, str]:
    """The cause and the detail. Most of Claude Code's own messages give the remedy."""
    detail = f"{said}; {REMEDIES[reason]}" if reason in REMEDIES else said
    return STARTUP_FAILURES.get(reason, "incompatible"), detail


def status_in(said: str) -> int | None:
    found = re.search(r"API Error: (\d{3})\b", said)
    return int(found[1]) if found else None


def models_in(said: str) -> str | None:
    """A part of the name of each model that a rate limit's words are about, if they name any."""
    if re.search("(long|1M) context", said, re.IGNORECASE):
        return "[1m]"
    named = re.search(r"\bclaude-[\w.-]+", said)
    return limited_family(named[0]) if named else None


def limited_family(limit: str) -> str | None:
    """The models that a limit such as `seven_day_opus` covers, if it does not cover all."""
    return next((family for family in FAMILIES if family in limit.lower()), None)
