"""The part of a random story that lists items: a tracker whose open work keeps changing."""

from itertools import count

KEYS = ("1", "2", "3", "x", "X")
DIRECTORIES = ("/one", "/two", "/three")
FAILED_LISTINGS = [
    {"exit": 1},
    {"exit": 75},
    {"lost": True},
    {"output": '[{"n": 1, "v": 99}, {"n"'},
    {"output": '{"n": 1, "v": 99}\n{"id": 2}'},
]


class Tracker:
    """`open` has each key that one flow's listing prints now, with its version."""

    def __init__(self, sim, random, id):
        self.sim, self.random, self.id = sim, random, id
        self.open, self._versions = dict.fromkeys(random.sample(KEYS, 3), 1), count(2)
        if random.random() < 0.4:
            sim.script_runs(f"{id}/x", *[{"exit": 1, "seconds": 20}] * random.choice((2, 9)), {})
        self.change()

    def change(self):
        """Items come, go, get a new version, or go back to an old one."""
        pick = self.random.choice
        for key in self.random.sample(KEYS, pick((1, 2, 4))):
            if version := pick((None, None, 1, next(self._versions), next(self._versions))):
                self.open[key] = version
            else:
                self.open.pop(key, None)
        self.script(self.random.choices(FAILED_LISTINGS, k=pick((0, 0, 0, 1, 2))))

    def script(self, failures=()):
        items = [{"n": key, "v": version} for key, version in self.open.items()]
        seconds = self.random.choice((0, 0, 10, 45))
        self.sim.script_listings(self.id, *failures, {"items": items, "seconds": seconds})

    def actions(self):
        """What may befall the flow's items next."""
        sim, id, pick = self.sim, self.id, self.random.choice
        key = pick((*KEYS, *DIRECTORIES[:1]))
        runs = [slot.id for flow in sim.state.flows.values() for slot in flow.slots if slot.item]
        return [
            *[self.change] * 3,
            *[lambda: (self.change(), sim.run(id))] * 3,
            *[lambda: sim.retry_item(id, key)] * 2,
            lambda: sim.drop_item(id, key),
            lambda: sim.kill(pick(runs or [id])),
            lambda: sim.skip_backlog(id) if pick((False, True)) else sim.resume(id),
        ]


def with_items(random, flow):
    """The flow, with a listing or a list of directories. A follower may inherit instead."""
    pick, context = random.choice, flow.get("context", {})
    if "on" in flow and "pull_request" in flow.get("deliver", {}) and random.random() < 0.7:
        return flow | {"context": context | {"worktree": {"inherit": True}}}
    if random.random() < 0.2:
        return flow | {"context": context | {"working_directory": random.sample(DIRECTORIES, 2)}}
    items = {
        "command": "list",
        "key": "n",
        **pick(({"version": "v"}, {"version": "v"}, {"version": "v"}, {})),
        "parallel": pick((1, 2, 3)),
        "limit": pick((2, 20)),
        "max_attempts": pick((1, 2, 3)),
    }
    return flow | {"items": items}
