"""Ways to make jobs on the fake clock, as a person or an agent would."""

from fsmcron.core.events import Defined
from fsmcron.core.inputs import CreateJob
from fsmcron.core.values import Caller
from fsmcron.flow.document import convert
from fsmcron.flow.spec import Flow

AGENT = Caller("claude over MCP", agent=True)
HOURLY = {"cron": "7 * * * *"}


def create(sim, schedule=HOURLY, by=AGENT, **fields):
    """Returns the job's id."""
    what = {} if "command" in fields else {"prompt": "check CI"}
    events = sim.submit(CreateJob(by, convert({"schedule": schedule, **what, **fields}, Flow)))
    return next(event.flow for event in events if isinstance(event, Defined))


def inside(sim, flow, agent=True):
    """The caller that the flow's live run is."""
    return Caller("you", flow, sim.state.flows[flow].busy_slot.id, agent)


def live_run(sim, id="maker", *, seconds=600, interactive=False, **safety):
    """Start an agent's flow that stays running, and return it as a caller."""
    context = {"working_directory": "/srv/app"}
    sim.add_flow(
        {"id": id, "prompt": "go", "interactive": interactive, "safety": safety, "context": context}
    )
    sim.script_runs(id, {"seconds": seconds})
    sim.run(id)
    return inside(sim, id)


def soon(sim, seconds):
    return {"at": sim.state.zone.iso(sim.now + seconds)}
