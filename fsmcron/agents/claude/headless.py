"""Claude Code on pipes. It is given the prompt only once the handshake has passed."""

from fsmcron.agents.claude import config_folder, inspection
from fsmcron.agents.claude.guard import Guard
from fsmcron.agents.claude.live_commands import LiveCommands
from fsmcron.agents.claude.sandbox import made_for_each_command
from fsmcron.agents.claude.session import open_session
from fsmcron.agents.records import Record
from fsmcron.agents.run import Run
from fsmcron.core.values import Report


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    session = open_session(run, prompt)
    approving_hooks = inspection.approving_hooks(prompt, session.answers, run.environment)
    guard = Guard(run.task, session.found, approving_hooks)

    mount_points = run.sandbox.own_mount_points if run.task.has_sandbox else []
    commands = LiveCommands(made_for_each_command(mount_points))

    def reply_to(event: Record) -> Record:
        commands.see(event)
        if event["hook_event_name"] == "PostToolUse":
            return {}
        is_batch = event["hook_event_name"] == "PostToolBatch"
        return session.after_tools(event) if is_batch else guard.reply(event)

    def on_tick() -> None:
        session.answer_hooks(reply_to)
        commands.release_if_idle(session.stream.ended_tasks)
        session.tick()

    try:
        if session.is_ready:
            session.send({"type": "user", "message": {"role": "user", "content": prompt}})
        status = session.supervise(on_tick)
    finally:
        session.stop()
        commands.close()
    if not session.is_ready and not session.stream.report.cause:
        inspection.check_afterwards(run.task, prompt, session.stream.opening)
    session.stream.see_saved(config_folder(run.environment))
    session.judge_limits()
    run.check_resumed(session.stream)
    return status, session.stream.report
