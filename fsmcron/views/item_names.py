"""How an item is named to a person. Its key is a stranger's text, of any length."""

from fsmcron.base.text import plain
from fsmcron.core.state import FlowState, Slot

KEY_CHARS = 60


def short_key(key: str, most: int = KEY_CHARS) -> str:
    """On one line. Paths and addresses differ at the end, so that is kept."""
    half = most // 2
    return plain(key if len(key) <= most else f"{key[: half - 1]}…{key[-half:]}")


def run_name(slot: Slot) -> str:
    return f"{slot.id} ({short_key(slot.item.key)})" if slot.item else slot.id


def name_to_type(flow: FlowState, slot: Slot) -> str:
    """In a command that we suggest. A flow with items may have other runs by then."""
    return slot.id if slot.item else flow.id


def key_option(option: str, key: str, run: str | None) -> str:
    """As it can be pasted into a shell. A run's id stands for a key that cannot be shown whole."""
    import shlex

    word = shlex.quote(key) if short_key(key) == key else run or "KEY"
    return f"{option}={word}" if key.startswith("-") else f"{option} {word}"
