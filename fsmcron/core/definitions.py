"""Flow files and settings coming, changing and going. An edit applies from when it is seen."""

from fsmcron.core import accounts, alerts, calendar, rights, slots
    if old != new and not same_once:
        calendar.rebase(d, flow, wall=wall)
    d.wake(flow)
    return flow
