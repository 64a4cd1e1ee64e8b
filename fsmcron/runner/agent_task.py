"""What a step's agent is asked to do. A confined command takes its rights from the same task."""

from msgspec.structs import replace

from fsmcron.agents.run_files import feedback_file, review_folder
from fsmcron.agents.task import AgentTask, HostRun, Review, Round, Terminal
from fsmcron.agents.vendor import vendor, vendors
from fsmcron.base.home import Home
from fsmcron.core import quota
from fsmcron.core.state import FlowState, Slot, State
from fsmcron.core.values import Origin
from fsmcron.flow.config import Config
from fsmcron.flow.secrets import from_env_file, withheld_from_shell
from fsmcron.flow.spec import Flow
from fsmcron.keeper.spec import StepSpec
from fsmcron.runner.sessions import session_name

# For an agent that reports no cost, and so is under no dollar budget.
TURNS_WITH_NO_COST = 200


def agent_task(
    spec: StepSpec, home: Home, state: State, flow: FlowState, slot: Slot, own: dict[str, str]
) -> AgentTask:
    """`own` are the flow's own variables, which its agent keeps whatever they are."""
    definition, pane = slot.step_spec, spec.get("pane")
    agent, safety = vendor(definition.agent), definition.safety
    is_review = slot.step.agent and slot.step.kind == "verify"
    if safety.max_turns is None and not agent.reports_dollars:
        used = slot.usage.turns if slot.usage and not is_review else 0
        safety = replace(safety, max_turns=max(TURNS_WITH_NO_COST - used, 1))
    named = slot.plan.spec.schedule.timezone if slot.plan.spec.schedule else None
    zone = state.zones.get(named or "", state.zone)
    task = AgentTask(
        replace(definition, safety=safety),
        spec["folder"],
        spec["journal"],
        spec["state_folder"],
        pass_env=state.config.pass_env + definition.context.pass_env + tuple(own),
        terminal=Terminal(pane["socket"], pane["session"]) if pane else None,
        output_bytes=spec["output_bytes"],
        due=zone.iso(slot.due),
        timezone=zone.name,
        masked=tuple(from_env_file(definition, own)),
        withheld=tuple(withheld_from_shell(definition, own, passed_on(definition, state.config))),
        is_budgeted=agent.reports_dollars and not slot.force,
        quota_percent=None if slot.force else quota.limit_of(flow.spec, state.config),
    )
    if is_review:
        review = Review(_with_prompt(slot.plan.spec, slot), task.folder, slot.round)
        return replace(task, folder=f"{task.folder}/{review_folder(slot.round)}", review=review)
    task = _in_conversation(task, home, flow, slot)
    return _reopened(task, flow.reopens) if flow.reopens else task


def passed_on(flow: Flow, config: Config) -> tuple[str, ...]:
    """To its shell. A key that config.json names is there to pay for all flows, and is not."""
    keys = {name for each in vendors() for name in each.key_variables}
    return (*(name for name in config.pass_env if name not in keys), *flow.context.pass_env)


def _with_prompt(flow: Flow, slot: Slot) -> Flow:
    return replace(flow, prompt=slot.prompt or flow.prompt)


def _in_conversation(task: AgentTask, home: Home, flow: FlowState, slot: Slot) -> AgentTask:
    job, host, into = flow.job, slot.process and slot.process.into, None
    if host and not slot.interrupted and job and job.by.flow and job.by.run:
        terminal = Terminal(home.socket("tmux"), session_name(job.by.flow, home.name_on_disk(host)))
        into = HostRun(home.run_folder(job.by.run), home.journal(host), terminal)
    round, resume = None, slot.interrupted.conversation if slot.interrupted else None
    was_interrupted = resume is not None
    if slot.feedback:
        file = feedback_file(slot.plan, slot.feedback, slot.round - 1)
        round = Round(slot.round, slot.feedback, f"{task.folder}/{file}")
        resume = resume or (slot.usage.conversation if slot.usage else None)
    elif slot.item:
        if slot.past and not flow.is_on_other_agent(slot):
            resume = resume or slot.past.conversation
    elif task.flow.context.resume or (job and slot.trigger == "wakeup"):
        resume = resume or flow.conversation
    return replace(
        task,
        flow=_with_prompt(task.flow, slot),
        resume=resume,
        fork=job.conversation if job and not resume else None,
        into=into,
        was_interrupted=was_interrupted,
        round=round,
        past=slot.past,
    )


def _reopened(task: AgentTask, origin: Origin) -> AgentTask:
    """It goes on in the conversation itself, with its flow's cache, for as long as it is wanted."""
    safety = replace(task.flow.safety, max_turns=False, max_cost_usd=False)
    flow = replace(task.flow, id=origin.flow, safety=safety)
    return replace(task, flow=flow, resume=task.conversation, fork=None, is_reopened=True)
