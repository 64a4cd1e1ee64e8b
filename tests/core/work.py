"""The part of a random story that sets up, checks, asks and delivers."""

from fsmcron.testing import PullRequestScript, RunScript, StepScript

RUNS = [
    RunScript(seconds=20, output="FSMCRON-ASK: which?"),
    RunScript(seconds=20, output="FSMCRON-NOTHING"),
    RunScript(seconds=20, never_started=True),
    *[RunScript(seconds=20, changes=False), RunScript(seconds=20, concern="it is too big")] * 2,
    *[RunScript(seconds=20)] * 6,
]
STEPS = [
    *[StepScript(seconds=10)] * 8,
    *[StepScript(seconds=10, exit=code) for code in (2, 75, 75)],
    StepScript(lost=True),
    StepScript(never_started=True),
]
LOOKS = [
    *[PullRequestScript(checks=each) for each in ("none", "pending", "red", "green")] * 3,
    PullRequestScript(state="closed"),
    PullRequestScript(state="merged"),
    PullRequestScript(has_moved=True),
]


def script_work(sim, random, id):
    for script in (sim.script_setup, sim.script_push, sim.script_merge, sim.script_deliver):
        script(id, *random.choices(STEPS, k=20), {})
    if random.random() < 0.2:
        sim.script_deliver(id, *[{"exit": 75}] * 20, {})
    looks = random.choice((LOOKS, LOOKS, [{"checks": "none"}], [{"checks": "red"}]))
    if looks[0] == {"checks": "red"}:
        sim.script_runs(id, *[{}, {"changes": False}] * 10, {})
    sim.script_pr_checks(id, *random.choices(looks, k=30), {})


def with_work(random, flow):
    """The flow, with rounds and a delivery."""
    pick = random.choice
    pull_request = {"until": pick(("open", "green", "merged")), "max_open": pick((1, 5))}
    in_worktree = {"pull_request": pull_request, "paths": ["src"]}
    deliver = pick((in_worktree, in_worktree | {"command": "send"}, {"command": "send"}))
    context = {"worktree": "paths" in deliver} | pick(({}, {"env": {"A": "b"}}))
    return flow | {
        **pick(({}, {"setup": "install"})),
        "verify": pick((None, "check", "check", [{"command": "check"}, {"prompt": "review"}])),
        "deliver": deliver | {"approve": random.random() < 0.2},
        "safety": flow["safety"] | {"rounds": pick((1, 3)), "park_seconds": pick((300, 7200))},
        "context": context,
    }


def answer(sim, random, id):
    """Whatever a person might do about a run that waits."""
    flow = sim.state.find(id, past=True)
    run = random.choice(flow.waiting_runs or [id])
    random.choice(
        [
            *[lambda: sim.approve(run)] * 4,
            *[lambda: sim.reply(run, "go on")] * 2,
            lambda: sim.reject(run),
            lambda: sim.edit_worktree(run),
            lambda: sim.close_pull_request(id, merge=random.random() < 0.5),
        ]
    )()
