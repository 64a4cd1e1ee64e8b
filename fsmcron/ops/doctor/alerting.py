"""Would an alert reach anyone?"""

import time
from collections.abc import Iterable

from fsmcron.base import platform
from fsmcron.base.children import ChildFailed
from fsmcron.base.home import Home
from fsmcron.core.values import Alert
from fsmcron.daemon.alerts import channels, dispatcher
from fsmcron.daemon.alerts.dispatcher import Batch, Message
from fsmcron.flow.config import DESKTOP, Config
from fsmcron.flow.spec import Flow
from fsmcron.ops.doctor.results import Rows

ADD_ONE = "add a destination to config.json, and name it in notify.to in place of desktop"
# osascript exits 0 whether or not macOS shows its banner.
UNSEEN = "macOS drops banners in silence unless Script Editor may send notifications"
ALLOW = (
    "if fsmcron doctor --alert shows none, open Script Editor and run display notification "
    '"test" in it; then allow Script Editor in System Settings > Notifications'
)


def check(home: Home, config: Config, flows: Iterable[Flow], *, send: bool) -> Rows:
    common = (DESKTOP,) if config.notify.to is None else config.notify.to
    used = {*common, *(name for flow in flows for name in flow.notify.to or ())}
    names = sorted(used.union(config.destinations))
    failed = _send_test(home, config, names) if send and names else {}
    for name in names:
        address = config.destinations.get(name)
        is_banner = name == DESKTOP and not address
        remedy = ADD_ONE if is_banner else f"check destinations.{name} in config.json"
        if name in failed:
            yield "problem", f"{name}: {failed[name]}", remedy
        elif is_banner and platform.IS_MAC and not channels.missing_desktop():
            yield "note", UNSEEN, ALLOW
        elif send:
            yield "ok", f"{name} took a test alert", ""
        elif not address:
            if name == DESKTOP and (missing := channels.missing_desktop()):
                yield "note", f"no banner can be shown: {missing}", remedy
            elif name == DESKTOP:
                yield "ok", "banners go to the desktop", ""
        elif isinstance(address, str) and not _is_usable(address):
            yield "problem", f"{name}: apprise cannot use its URL", remedy
        elif name not in used:
            yield "note", f"nothing is sent to {name}", "name it in notify.to"
        else:
            yield "ok", f"{name} is set up; fsmcron doctor --alert tries it", ""


def _is_usable(url: str) -> bool:
    try:
        channels.notifier_for(url)
    except ChildFailed:
        return False
    return True


def _send_test(home: Home, config: Config, names: list[str]) -> dict[str, str]:
    # Its own id, or the receipt for an earlier test would pass for this one's.
    alert = Alert(time.time_ns() // 1000, "test", "A test from fsmcron", "It works.", (*names,))
    return dispatcher.send(Batch(home.path, config.destinations, [Message(alert)]))[0].failed
