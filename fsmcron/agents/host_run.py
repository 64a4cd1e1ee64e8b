"""A job made by a live run in tmux has its prompt typed in by that run's own adapter."""

import msgspec

from fsmcron.agents import channel
from fsmcron.agents.records import Record, record_in
from fsmcron.agents.run import Run
from fsmcron.agents.transcript import ANSWER_RECORD
from fsmcron.core.values import Report


def deliver_to_host(run: Run, prompt: str) -> tuple[int, Report] | None:
    """Give a job's prompt to the run that made it, once that is idle. None if it never was."""
    assert run.task.into is not None
    timeout = run.task.flow.timeout_seconds
    # The host stops trying in time for the job to be run headless after all.
    request = {"job": prompt, "within_seconds": timeout and timeout / 2}
    try:
        connection = channel.ask(run.task.into.folder, request)
    except OSError:
        return None
    news: Record = {}
    with connection:
        run.loop.read_lines(
            connection.fileno(),
            lambda line: news.update(record_in(line) or {}),
            lambda: news.update(closed=True),
        )
        run.show("starting", "waiting for the conversation that made it to be idle")
        run.loop.wait_until(lambda: news or run.loop.stop_signal)
        if "delivered" in news:
            run.show("working", "in the conversation that made it")
            run.loop.wait_until(lambda: "closed" in news or run.loop.stop_signal)
        run.loop.forget(connection.fileno())
    if "report" in news:
        report = msgspec.convert(news["report"], Report)
        run.echo(msgspec.json.encode({"type": ANSWER_RECORD, "text": report.answer}))
        return 0, report
    if "delivered" in news or run.loop.stop_signal:
        return 1, Report(detail="the conversation that it was sent to ended before it answered")
    return None
