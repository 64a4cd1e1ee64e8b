"""History for people, in which a flow's stretch of like skips is one row."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from fsmcron.views.history import Row

# A flow may have done nothing but skip for a year, so the search for other rows has an end.
MOST_ROWS_READ = 2000


def with_skips_joined(rows: Iterable[Row]) -> list[Row]:
    """Other flows' rows do not end a stretch. It has the detail of its last skip."""
    joined: list[Row] = []
    stretches: dict[str, Row] = {}
    for row in rows:
        stretch = stretches.pop(row.flow, None)
        if row.outcome != "skipped" or row.run or row.item is not None:
            joined.append(row)
            continue
        if stretch and (stretch.reason, stretch.trigger) == (row.reason, row.trigger):
            stretch.count, stretch.last, stretch.detail = stretch.count + 1, row.due, row.detail
        else:
            joined.append(stretch := replace(row))
        stretches[row.flow] = stretch
    return joined


def last_lines(last_rows: Callable[[int], list[Row]], limit: int) -> list[Row]:
    """The last `limit` joined rows, so that skips do not push out what came before them."""
    wanted = limit
    while True:
        joined = with_skips_joined(rows := last_rows(wanted))
        if len(joined) == len(rows) or len(rows) < wanted or wanted >= MOST_ROWS_READ:
            break
        wanted = MOST_ROWS_READ
    latest = sorted(range(len(joined)), key=lambda n: joined[n].last or joined[n].due)[-limit:]
    return [joined[n] for n in sorted(latest)]
