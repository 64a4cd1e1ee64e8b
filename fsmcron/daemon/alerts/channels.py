"""The three ways out: a desktop banner, a command, and a URL that apprise knows.

Each raises ChildFailed, in words of our own: what a server or command says may repeat the address.
"""

import html
import os
import re
import subprocess
from shutil import which
from typing import Any

import msgspec

from fsmcron.base.children import ChildFailed, argv_of, run_child
from fsmcron.base.platform import IS_MAC
from fsmcron.core.values import Alert
from fsmcron.daemon.alerts.dispatcher import SEND_SECONDS
from fsmcron.flow.config import DESKTOP, Hook

BANNER_CHARS = 400
# How a service marks each kind of alert. Any other is a failure.
TONES = {
    "report": "info",
    **dict.fromkeys(("recovery", "answer", "success", "test"), "success"),
    **dict.fromkeys(("waiting", "near_timeout", "budget", "missed"), "warning"),
}
# The words arrive as arguments, so that none of them is ever read as AppleScript.
APPLESCRIPT = (
    "on run argv",
    'display notification (item 2 of argv) with title "fsmcron" subtitle (item 1 of argv)',
    "end run",
)


class Undeliverable(ChildFailed):
    """Trying again cannot help, as on a machine with no desktop."""


def send(name: str, destination: str | Hook | None, alert: Alert) -> None:
    if isinstance(destination, Hook):
        _run_hook(destination, alert)
    elif destination:
        _notify(destination, alert)
    elif name == DESKTOP:
        _show_banner(alert)
    else:
        raise ChildFailed("config.json has no destination of that name")


def missing_desktop() -> str | None:
    """Why no banner can be shown from this environment, where that is plain without trying."""
    if IS_MAC:
        return None if which("osascript") else "osascript is not on PATH"
    if not which("notify-send"):
        return "notify-send is not on PATH"
    has_bus = os.path.exists(f"{os.environ.get('XDG_RUNTIME_DIR', '/nonexistent')}/bus")
    if has_bus or os.environ.get("DBUS_SESSION_BUS_ADDRESS") or os.environ.get("DISPLAY"):
        return None
    return "there is no desktop session"


def banner_command(alert: Alert, is_mac: bool = IS_MAC) -> list[str]:
    text = alert.text if len(alert.text) <= BANNER_CHARS else f"{alert.text[:BANNER_CHARS]}…"
    if is_mac:
        script = (word for line in APPLESCRIPT for word in ("-e", line))
        return ["osascript", *script, "--", alert.title, text]
    # notify-send expands backslashes in the body, and the desktop then reads it as markup.
    body = html.escape(text, quote=False).replace("\\", "\\\\")
    return ["notify-send", "--app-name=fsmcron", "--", alert.title, body]


def notifier_for(url: str) -> Any:
    """An Apprise that sends to `url`."""
    import apprise

    asset = apprise.AppriseAsset(app_id="fsmcron", app_desc="fsmcron", image_url_mask="")
    notifier = apprise.Apprise(asset=asset)
    if not notifier.add(url):
        raise Undeliverable("apprise cannot use its URL")
    return notifier


def _show_banner(alert: Alert) -> None:
    try:
        run_child(banner_command(alert), SEND_SECONDS, stdout=subprocess.DEVNULL)
    except ChildFailed:
        if missing := missing_desktop():
            raise Undeliverable(missing) from None
        raise


def _run_hook(hook: Hook, alert: Alert) -> None:
    facts = {name: getattr(alert, name) for name in ("id", "kind", "title", "text", "flow", "run")}
    run_child(
        argv_of(hook.command),
        SEND_SECONDS,
        msgspec.json.encode(facts) + b"\n",
        stdout=subprocess.DEVNULL,
        cwd=os.path.expanduser("~"),
    )


def _notify(url: str, alert: Alert) -> None:
    result = notifier_for(url).notify(
        alert.text or alert.title,
        alert.title,
        TONES.get(alert.kind, "failure"),
        body_format="text",
        timeout=SEND_SECONDS,
    )
    if not result:
        status = re.search(r"error=(\d{3})\b", " ".join(map(str, result.logs())))
        raise ChildFailed(
            f"it answered {status[1]}" if status else "it cannot be reached, or refused"
        )
