"""Definitions and settings as the log stores them, so that no later default changes their meaning.

The log leaves out most fields. What a field means when it is left out is fixed for ever in
`ABSENT`, and has nothing to do with the default that a user's file gets today. A new field adds
the value that means "as before it existed". No value here may change.
"""

from typing import Any, TypeVar
from zlib import crc32

import msgspec
from msgspec import structs

from fsmcron.flow.config import Config, Hook, Retention
from fsmcron.flow.spec import (
    Check,
    Context,
    Deliver,
    Fallback,
    Flow,
    Gate,
    Items,
    Notify,
    On,
    PullRequest,
    Safety,
    Sandbox,
    Setup,
    Worktree,
)
from fsmcron.schedule.spec import Schedule

T = TypeVar("T")


def _none(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split())


ABSENT: dict[type, dict[str, Any]] = {
    Schedule: _none("cron every at timezone until start")
    | {"catch_up": "once", "catch_up_seconds": 604800.0, "jitter": False},
    On: _none("after outcome files stream"),
    Gate: {"skip_when": None, "timeout_seconds": 60.0},
    Items: _none("key version")
    | {"parallel": 1, "limit": 20, "max_attempts": 3, "timeout_seconds": 300.0},
    Setup: {"timeout_seconds": 1800.0, "outside": False},
    Check: _none("command prompt agent model")
    | {"timeout_seconds": 600.0, "network": False, "outside": False},
    PullRequest: {"until": "open", "draft": False, "labels": (), "max_open": 5},
    Deliver: _none("command paths")
    | {"pull_request": False, "timeout_seconds": 600.0, "max_lines": False, "approve": False},
    Sandbox: dict.fromkeys(("network", "write", "read", "outside"), ()),
    # The sandbox binds a job that was made before there was one, too.
    Safety: _none("timeout_seconds max_turns max_cost_usd daily_budget_usd lock")
    | {"tier": "readonly", "allowed_tools": (), "wait_seconds": 1800.0}
    | {"max_failures": 5, "retries": 0, "sandbox": True, "denied_tools": ()}
    | {"rounds": 1, "park_seconds": 259200.0, "quota_percent": None},
    Worktree: {"base": None, "copy": False, "inherit": False},
    Context: _none("working_directory model env_file effort")
    | {"env": {}, "pass_env": (), "worktree": False, "resume": False},
    Fallback: _none("agent model"),
    Notify: _none("on to body"),
    Hook: {},
    Retention: {"days": 30, "total_mb": 1024, "run_mb": 16},
}


def all_absent(kind: type[T]) -> T:
    """What `{}` means in the log."""
    return kind(**ABSENT[kind])


ABSENT[Flow] = (
    _none("schema id name prompt prompt_file command schedule items")
    | _none("setup verify deliver failure_patterns")
    | {"agent": "claude", "interactive": False, "on": (), "preflight": (), "fallback": ()}
    | {"safety": all_absent(Safety), "context": all_absent(Context), "notify": all_absent(Notify)}
)
ABSENT[Config] = (
    _none("schema health_check daily_budget_usd heartbeat_url")
    | {"max_concurrent_agents": 4, "pass_env": (), "destinations": {}, "heartbeat_seconds": 60.0}
    | {"notify": all_absent(Notify), "retention": all_absent(Retention), "quota_percent": False}
)


def _changed_defaults() -> list[tuple[str, str, object]]:
    changed = []
    for kind, absent in ABSENT.items():
        needs_command = kind in (Gate, Items, Setup, Hook)
        today = kind("true") if needs_command else kind()
        defaults = ((name, getattr(today, name)) for name in absent)
        changed += [(kind.__name__, name, it) for name, it in defaults if it != absent[name]]
    return changed


CHANGED_DEFAULTS = _changed_defaults()
# Until one has changed, msgspec's `omit_defaults` gives a flow's stored form, and much faster.
HAS_FLOW_DEFAULT_CHANGED = any(kind not in ("Config", "Retention") for kind, *_ in CHANGED_DEFAULTS)


def stored(value: Any) -> Any:
    """Plain values, which leave out only what `ABSENT` would put back."""
    if isinstance(value, tuple):
        return [stored(each) for each in value]
    if (absent := ABSENT.get(type(value))) is None:
        return value
    return {
        key: stored(field)
        for name, key in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
        if (field := getattr(value, name)) != absent.get(name)
    }


def restored(value: Any, written: Any) -> Any:
    """`value` was decoded from `written` with today's defaults. Put the log's in their place."""
    if isinstance(value, tuple):
        return tuple(map(restored, value, written))
    if (absent := ABSENT.get(type(value))) is None:
        return value
    fields = {
        name: restored(getattr(value, name), written[key]) if key in written else absent[name]
        for name, key in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
    }
    return structs.replace(value, **fields)


def version_of(spec: Flow, stamp: int = 0) -> str:
    """A short name for a definition. `stamp` changes when values that the log omits may have."""
    return f"{crc32(msgspec.json.encode(spec), stamp & 0xFFFFFFFF):08x}"
