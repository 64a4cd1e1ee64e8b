"""Claude Code on pipes. It is given the prompt only once the handshake has passed."""

from contextlib import suppress

from fsmcron.agents.channel import Channel, Peer
from fsmcron.agents.claude import config_folder, inspection
from fsmcron.agents.claude.guard import Guard
from fsmcron.agents.claude.session import open_session
from fsmcron.agents.run import Run
from fsmcron.agents.stream import MISSHAPEN, Record
from fsmcron.core.values import Report


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    session = open_session(run, prompt)
    approving_hooks = inspection.approving_hooks(run.task, prompt, session.answers, run.environment)
    guard = Guard(run.task, session.found, approving_hooks)

    def on_hook(event: Record, peer: Peer) -> None:
        with suppress(*MISSHAPEN):
            is_batch = event["hook_event_name"] == "PostToolBatch"
            peer.send(session.after_tools(event) if is_batch else guard.reply(event))
        peer.close()  # with no reply, the call is refused

    try:
        with Channel(run.loop, run.task.folder, on_hook):
            if session.is_ready:
                session.send({"type": "user", "message": {"role": "user", "content": prompt}})
            status = session.supervise(session.tick)
    finally:
        session.stop()
    if not session.is_ready and not session.stream.report.cause:
        inspection.check_afterwards(run.task, prompt, session.stream.opening)
    session.stream.see_saved(config_folder(run.environment))
    session.judge_limits()
    run.check_resumed(session.stream)
    return status, session.stream.report
