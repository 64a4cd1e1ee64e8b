"""One story, on a real daemon and in the simulator, gives the same transitions and rows."""

from tests.support.command import ask
from tests.support.world import wait_for

WAIT = 'until [ -e "$HOME/go" ]; do sleep 0.05; done'
FLOWS = {
    "remind": {"command": "true", "schedule": {"at": "2021-01-01", "catch_up_seconds": False}},
    "green": {"command": "true", "preflight": {"command": "echo ok", "skip_when": "ok"}},
    "flaky": {"command": "exit 3", "safety": {"max_failures": 2}},
    "slow": {"command": WAIT, "safety": {"lock": "repo"}},
    "next": {"command": "true", "safety": {"lock": "repo"}},
    "after": {"command": "true", "on": [{"after": "next"}]},
}


def tell(stage):
    stage.wait("remind", outcome="succeeded")
    stage.do("run", "green")
    stage.wait("green", reason="preflight")
    for run in ("r3", "r4"):
        stage.do("run", "flaky")
        stage.wait("flaky", run=run, outcome="failed")
    stage.do("resume", "flaky")
    stage.do("run", "slow")
    stage.do("kill", "slow")
    stage.wait("slow", outcome="killed")
    stage.do("run", "slow")
    stage.do("run", "slow")
    stage.do("run", "next")
    stage.wait("next", reason="lock")
    stage.crash()
    stage.do("pause", "slow")
    stage.let_slow_finish()
    stage.start()
    stage.wait("after", outcome="succeeded")


class Real:
    def __init__(self, world):
        self.world, self.start, self.crash = world, world.start, world.crash
        self.wait = world.wait_for_row
        for id, flow in FLOWS.items():
            world.flow(id, **flow)
        world.start()

    def do(self, verb, flow):
        self.world.cli(verb, flow, status=None)

    def let_slow_finish(self):
        (self.world.user / "go").touch()
        wait_for(lambda: not self.world.processes(), "the run to end")


class Simulated:
    def __init__(self, sim):
        self.sim, self.start, self.crash = sim, sim.restart, sim.crash
        sim.script_gates("green", {"output": "ok"})
        sim.script_runs("flaky", {"exit": 3})
        sim.script_runs("slow", {"seconds": 600})
        for id, flow in FLOWS.items():
            sim.add_flow(flow | {"id": id})

    def do(self, verb, flow):
        getattr(self.sim, verb)(flow)

    def wait(self, flow, **fields):
        self.sim.advance(5)
        self.sim.expect(flow=flow, **fields)

    def let_slow_finish(self):
        self.sim.advance(600)


def only(names, lines):
    return [[line[name] for name in names.split()] for line in lines]


def test_the_daemon_and_the_simulator_agree(world, simulation):
    tell(Real(world))
    tell(Simulated(simulation))
    for command, names in [
        ("replay", "flow trigger source dest run"),
        ("history", "flow run trigger outcome reason exit_code"),
    ]:
        real = only(names, world.lines(command))
        assert real == only(names, ask(simulation, command, "--json").lines)
        assert {line[0] for line in real} == set(FLOWS)
    world.cli("replay", "--verify")
