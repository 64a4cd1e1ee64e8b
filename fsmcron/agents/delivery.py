"""Send text to a live interactive run, whose own adapter types it in."""

import msgspec

from fsmcron.agents import channel
from fsmcron.agents.run import Run
from fsmcron.agents.stream import Record, record_in
from fsmcron.core.values import Report
from fsmcron.errors import UserError

STEER_SECONDS = 30.0


def steer(folder: str, text: str) -> None:
    """Returns once the agent has taken the message. Raises UserError, with why it has not."""
    try:
        with channel.ask(folder, {"steer": text}) as connection:
            connection.settimeout(STEER_SECONDS)
            reply = record_in(connection.makefile("rb").readline())
    except TimeoutError:
        raise UserError("the run did not answer, and may or may not have the message") from None
    except OSError:
        reply = None
    if reply is None:
        raise UserError("the run is starting or ending, and cannot take a message")
    if "error" in reply:
        raise UserError(reply["error"])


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
        run.echo(report.answer.encode(errors="replace"))
        return 0, report
    if "delivered" in news or run.loop.stop_signal:
        return 1, Report(detail="the conversation that it was sent to ended before it answered")
    return None
