"""SIGKILL a daemon again and again while it works through items, rounds, approvals and deliveries.

Every part that is not fsmcron writes marks, which `delivery_marks` explains and judges.
"""

import json
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from random import Random

import pytest

from tests.daemon.delivery_marks import FAULTS, faults, parse, unfinished
from tests.daemon.trials import NO_BREAKER, QUIET, settle, start_and_kill
from tests.support.mock_github import check
from tests.support.world import wait_for

FLOWS = {
    "post": {},
    "ask": {"approve": True},
    "propose": {"approve": True, "pull_request": {"until": "open", "max_open": False}},
    "merge": {"paths": ["src/**"], "pull_request": {"until": "merged", "max_open": False}},
}
# With five, each straight after a delivery, an item would be set aside as feeding itself.
MOST_VERSIONS = 3
FIELD = """$(sed 's/.*"{}": \\([0-9]*\\).*/\\1/' "$FSMCRON_ITEM")"""
JOB = f"""
work="$FSMCRON_FLOW $FSMCRON_ITEM_KEY {FIELD.format("version")} $FSMCRON_RUN $FSMCRON_ROUND"
echo "worked $work" >> "$HOME/marks"
sleep 0.{FIELD.format("tenths")}
echo "work $work" | tee "$FILE"
"""
CHECK = f"""
read -r _ work < "$FILE"
[ "${{work##* }}" -gt {FIELD.format("failures")} ] && what=passed || what=failed
echo "$what $work" >> "$HOME/marks"
[ $what = passed ]
"""
SEND = """
read -r _ work < "$FSMCRON_ANSWER"
echo "sent $work" >> "$HOME/marks"
sleep 0.1
"""
HOOK = """#!/bin/sh
while read -r old new ref; do
  git log --patch --format= "$new" --not --all | sed -n 's/^+work /pushed /p' >> "$HOME/marks"
done
"""


class Trial:
    """`backlog` is how many versions each flow is kept at work on."""

    def __init__(self, github, seed, backlog):
        self.github, self.world, self.seed, self.backlog = github, github.world, seed, backlog
        self.path = self.world.user / "marks"
        self.listings = {flow: {} for flow in FLOWS}
        self.path.touch()
        (hook := github.bare / "hooks/pre-receive").write_text(HOOK)
        hook.chmod(0o755)
        github.ci = cache(self.ci)
        for flow, deliver in FLOWS.items():
            self.define(flow, deliver)
        self.list_more()

    def define(self, flow, deliver):
        file, context = 'FILE="$HOME/work-$FSMCRON_RUN"', {}
        if "pull_request" in deliver:
            file = 'FILE="src/$FSMCRON_FLOW-$FSMCRON_ITEM_KEY"'
            context = {"working_directory": str(self.github.checkout), "worktree": True}
        listing = {"command": f'cat "$HOME/{flow}.json"', "key": "key", "version": "version"}
        self.world.flow(
            flow,
            schedule={"every": "4s"},
            items=listing | {"parallel": 2},
            command=file + JOB,
            verify=file + CHECK,
            deliver=deliver | {"command": SEND},
            context=context,
            safety=NO_BREAKER | {"rounds": 5},
            notify=QUIET,
        )

    def marks(self):
        return parse(self.path.read_text())

    def mark(self, *words):
        with self.path.open("a") as file:
            print(*words, file=file)

    def draw(self, *about):
        """The same for the same seed and subject, in whatever order things happen."""
        return Random(" ".join(map(str, (self.seed, *about))))

    def list_more(self):
        """A version is replaced only once it has begun, so none may be skipped as superseded."""
        marks = self.marks()
        begun = {mark.item for mark in marks if mark.what == "worked"}
        at_work = Counter(flow for flow, _, _ in unfinished(marks))
        for flow, listing in self.listings.items():
            for _ in range(self.backlog - at_work[flow]):
                draw = self.draw(flow, sum(item["version"] for item in listing.values()))
                changeable = [
                    (key, item["version"] + 1)
                    for key, item in listing.items()
                    if (flow, str(key), str(item["version"])) in begun
                    and item["version"] < MOST_VERSIONS
                ]
                key, version = draw.choice([*changeable[-2:], (len(listing) + 1, 1)])
                traits = {"failures": draw.choice([0, 0, 1, 2]), "tenths": draw.choice([0, 1, 6])}
                listing[key] = {"key": key, "version": version, **traits}
                self.mark("listed", flow, key, version)
            (draft := self.world.user / "draft").write_text(json.dumps([*listing.values()]))
            draft.replace(self.world.user / f"{flow}.json")

    def work_in(self, *revisions):
        """What the remote's commits add, newest first."""
        patches = self.github.git("log", "--patch", "--format=", *revisions, cwd=self.github.bare)
        return [line.split() for line in re.findall(r"^\+work (.*)", patches, re.MULTILINE)]

    def ci(self, sha):
        if not (works := self.work_in("-1", sha)):
            return []
        flow, key, version, _, round = works[0]
        is_red = int(round) < 3 and self.draw("ci", flow, key, version, round).random() < 0.25
        self.mark("red" if is_red else "green", *works[0])
        return [check("test", "failure" if is_red else "success", log="1 failed")]

    def answer_all(self):
        """As a person would. If the daemon dies under an answer, they look again and repeat it."""
        for row in self.world.history():
            if (row["outcome"], row["reason"]) != ("held", "approval"):
                continue
            [shown] = self.world.lines("diff", row["run"])
            work = re.search(r"(?m)^\+?work (.*)", shown["diff"] or shown["answer"])[1].split()
            answers = [
                *[("approved", "approve", "--change", shown["change"])] * 3,
                ("rejected", "reject"),
                ("replied", "reply", "Once more, please"),
            ]
            what, command, *more = self.draw("answer", *work[:3], work[4]).choice(answers)
            self.mark(what, *work)
            if self.world.cli(command, row["run"], *more, status=None).returncode == 0:
                self.mark("answered", *work)

    def keep_answering(self, is_over):
        while not is_over.wait(1.0):
            self.answer_all()

    def wait_for_a_moment(self, draw):
        """Half of the time it is just after a mark, when the daemon has a step's end to act on."""
        self.list_more()
        size, is_aimed = self.path.stat().st_size, draw.random() < 0.5
        moment = time.monotonic() + draw.random() * 0.4
        while time.monotonic() < moment:
            if is_aimed and self.path.stat().st_size > size:
                return time.sleep(draw.random() * 0.03)
            time.sleep(0.003)
        return None

    def mark_what_github_has(self):
        for pull in self.github.pulls:
            works = self.work_in(f"{pull['base']['sha']}..{pull['head']['sha']}")
            for work in {tuple(work[:3]): work for work in works}.values():
                self.mark("opened", *work)
        for work in self.work_in("main"):
            self.mark("merged", *work)

    def repeated_requests(self):
        """GitHub refuses a second pull request or merge, which would hide that one was tried."""
        writes = (it for it in self.github.requests if re.search("/(pulls|merge)$", it.path))
        count = sum(request.method in ("POST", "PUT") for request in writes)
        return count - len(self.github.pulls) - len(self.github.merges)


def random_kills(github, kills, seed, backlog=3, patience_seconds=120):
    """Counts of each kind of mark and of fault, and each fault's place."""
    trial, world, draw = Trial(github, seed, backlog), github.world, Random(seed)
    with ThreadPoolExecutor(1) as pool:
        person = pool.submit(trial.keep_answering, is_over := threading.Event())
        try:
            start_and_kill(world, kills, draw, lambda: trial.wait_for_a_moment(draw))
            world.start()
            with suppress(pytest.fail.Exception):  # what is left is then counted as dropped
                wait_for(
                    lambda: person.done() or not unfinished(trial.marks()), seconds=patience_seconds
                )
        finally:
            is_over.set()
        person.result()
    settle(world)
    trial.mark_what_github_has()
    places = list(faults(marks := trial.marks(), FLOWS))
    if (proof := world.cli("replay", "--verify", status=None)).returncode:
        places.append(("proofs_failed", proof.stderr))
    found = Counter(dict.fromkeys(FAULTS, 0), kills=kills)
    found.update([*(name for name, _ in places), *(mark.what for mark in marks)])
    found["deliveries_doubled"] += trial.repeated_requests()
    assert not github.crashes, github.crashes[0]
    return found, places


def is_clean(found):
    return not any(found[name] for name in FAULTS)
