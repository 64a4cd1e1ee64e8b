"""The report in words, for a terminal or an alert. Every list in it has a greatest length."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from fsmcron.base.text import plain, plural
from fsmcron.views import terminal
from fsmcron.views.item_names import short_key
from fsmcron.views.needs import Need
from fsmcron.views.report import Done, Failed, Quiet, Summary

OF_A_KIND = 3
OF_A_SECTION = 20
LINKS = 5
QUIET_NAMES = 6
DETAIL_CHARS = 200


class Line(NamedTuple):
    """Only a title has no `indent`, so that nobody else's words can pass for one."""

    text: str
    indent: int = 0
    colour: str | None = None


def headline(summary: Summary) -> str:
    needs, outcomes = len(summary.needs_you), Counter[str]()
    for each in summary.failed:
        outcomes[each.outcome] += each.count
    verb = "needs" if needs == 1 else "need"
    parts = [f"{needs:,} {verb} you" if needs else "nothing needs you"]
    parts += [f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items())]
    parts += [f"{done:,} done"] if (done := sum(each.count for each in summary.done)) else []
    parts += [f"{terminal.dollars(summary.cost_usd)} spent"] if summary.cost_usd else []
    return ", ".join(parts)


def report_lines(summary: Summary, *, with_output: bool) -> Iterator[Line]:
    """`with_output` adds a line of what runs printed or answered."""
    yield Line(f"Since {_minute(summary.since)}: {headline(summary)}.")
    needs = [_needs([*own]) for _, own in groupby(summary.needs_you, lambda n: (n.flow, n.kind))]
    yield from _section("Needs you", terminal.YELLOW, needs, "fsmcron status")
    failed = [
        _failures([*own], with_output)
        for _, own in groupby(summary.failed, lambda each: (each.has_recovered, each.flow))
    ]
    yield from _section("Failed", terminal.RED, failed, "fsmcron report --json")
    done = [_done(each, with_output) for each in summary.done]
    yield from _section("Done", terminal.GREEN, done, "fsmcron report --json")
    if summary.quiet:
        yield from (Line(""), Line(_quiet(summary.quiet)))


def _section(title: str, colour: str, entries: list[Iterator[Line]], rest: str) -> Iterator[Line]:
    if entries:
        yield from (Line(""), Line(title, colour=colour))
    for entry in entries[:OF_A_SECTION]:
        yield from entry
    yield from _more(len(entries) - OF_A_SECTION, rest, 2)


def _more(count: int, command: str, indent: int) -> Iterator[Line]:
    if count > 0:
        yield Line(f"And {count:,} more: {command}", indent)


def _needs(needs: Sequence[Need]) -> Iterator[Line]:
    """Those of one flow and kind."""
    for need in needs[:OF_A_KIND]:
        yield Line(f"{need.flow}: {need.summary}" if need.flow else need.summary, 2)
        if need.detail:
            yield Line(_excerpt(need.detail), 4, terminal.DIM)
        yield from (Line(way, 4) for way in need.what_to_do)
    flow, is_set_aside = needs[0].flow, needs[0].kind == "set_aside"
    rest = f"fsmcron items {flow}" if is_set_aside else "fsmcron report --json"
    yield from _more(len(needs) - OF_A_KIND, rest, 2)


def _failures(failures: Sequence[Failed], with_output: bool) -> Iterator[Line]:
    """Those of one flow."""
    for each in failures[:OF_A_KIND]:
        times = f" {each.count:,} times, last" if each.count > 1 else ""
        notes = [f"item {short_key(each.item)}"] if each.item is not None else []
        notes += [terminal.dollars(each.cost_usd)] if each.cost_usd else []
        notes += ["it has succeeded since"] if each.has_recovered else []
        told = f"{each.flow}: {each.outcome}{times} at {_minute(each.time)[5:]}"
        yield Line(f"{told} ({', '.join(notes)})" if notes else told, 2)
        yield Line(_excerpt(each.detail or each.reason or each.outcome), 4, terminal.DIM)
        last = (each.evidence or "").strip().rpartition("\n")[2]
        if with_output and last not in (each.detail or ""):
            yield Line(f"> {_excerpt(last)}", 4, terminal.DIM)
        yield Line(f"See why: {each.command}", 4)
    rest = sum(each.count for each in failures[OF_A_KIND:])
    yield from _more(rest, f"fsmcron history {failures[0].flow} --failed", 2)


def _done(done: Done, with_output: bool) -> Iterator[Line]:
    parts = [plural(done.count, "run")] if done.count else []
    parts += [plural(len(done.pull_requests), "pull request")] if done.pull_requests else []
    parts += [terminal.dollars(done.cost_usd)] if done.cost_usd else []
    yield Line(f"{done.flow}: {', '.join(parts)}", 2)
    for url in done.pull_requests[:LINKS]:
        yield Line(f"{url} (merged)" if url in done.merged else url, 4)
    yield from _more(len(done.pull_requests) - LINKS, "fsmcron report --json", 4)
    if with_output and done.answer and not done.pull_requests:
        yield Line(f"> {_excerpt(done.answer)}", 4, terminal.DIM)


def _quiet(flows: Sequence[Quiet]) -> str:
    names = []
    for each in sorted(flows, key=lambda each: each.state == "idle")[:QUIET_NAMES]:
        slots = sum(each.slots.values())
        note = each.state if each.state != "idle" else plural(slots, "slot") if slots else ""
        names.append(f"{each.flow} ({note})" if note else each.flow)
    more = f" and {len(flows) - QUIET_NAMES:,} more" if flows[QUIET_NAMES:] else ""
    return f"Quiet: {', '.join(names)}{more}."


def _excerpt(text: str) -> str:
    line = plain(" ".join(text.split()))
    return line if len(line) <= DETAIL_CHARS else f"{line[:DETAIL_CHARS]}…"


def _minute(iso: str) -> str:
    return iso[:16].replace("T", " ")
