"""The commands about items, recipes and delivery, at the usual size and at ten times that.

Each time is a whole process, with the real git and gh on the mock GitHub, and the mock Slack.
"""

import os
import subprocess
import time
from contextlib import ExitStack
from statistics import median

from benchmarks.items import ANSWER, scratch_world
from fsmcron.agents.vendor import unsupported_settings
from fsmcron.flow.load import load_flow
from fsmcron.testing import Simulation
from tests.examples import mock_slack
from tests.support.agents import Agents
from tests.support.mock_github import MockGitHub, check
from tests.support.world import wait_for

# The usual size of each.
FILES, DIFF_FILES, WAITING, FINISHED, OPEN, COMMITS, ALERTS = 5000, 100, 20, 2000, 30, 20, 100
DIFF_BYTES = LOG_BYTES = 1_000_000
REPEATS = 3
WAITS, NOTHING_NEW = 4, 3
PERSON = "Someone <someone@example.com>"


class BusyGitHub(MockGitHub):
    """Other people's pull requests stand still, or the mock's own git would be most of the time."""

    def _follow(self, pull):
        if pull["head"]["ref"] != "theirs" or not pull["head"]["sha"]:
            super()._follow(pull)

    def add_pulls(self, count):
        self.propose("theirs", {"theirs.txt": "theirs\n"}, body=ANSWER)
        self._pulls += [self._pulls[0] | {"number": number} for number in range(2, count + 1)]


class Scene:
    """A home, a repository and their mocks, at `scale` times the usual size."""

    def __init__(self, stack, scale):
        self.scale, self.world = scale, stack.enter_context(scratch_world())
        self.agents, self.github = Agents(self.world), BusyGitHub(self.world)
        self.slack = mock_slack.MockSlack()
        for close in (self.agents.api.close, self.github.stop, self.slack.stop):
            stack.callback(close)
        self._finish_items()
        self._fill_repository()
        self._fill_mocks()
        self._add_change_flow()
        self.world.start()
        self._park_runs()

    def seconds(self, *words, status=0):
        began = time.perf_counter()
        self.world.cli(*words, status=status, cwd=self.github.checkout)
        return time.perf_counter() - began

    def add_recipe(self, name):
        """With a schedule that never comes."""
        test = ["--verify", "true"] * (name in ("build-fixer", "issue-to-pr", "dependency-update"))
        return self.seconds("add", name, "--recipe", name, "--cron", "0 0 29 2 *", *test)

    def gate_seconds(self, name):
        """Its command alone, since an agent would follow one that passes."""
        flow = load_flow(f"{self.world.home}/flows/{name}.md", unsupported_settings).flow
        env = self.world.env | {
            "FSMCRON_FLOW": name,
            "FSMCRON_FLOW_DIR": f"{self.world.home}/flows",
            "FSMCRON_CURSOR": "",
            "FSMCRON_CURSOR_FILE": os.devnull,
        }
        began, command = time.perf_counter(), flow.gates[0].command
        assert subprocess.check_output(command, shell=True, env=env, cwd=self.github.checkout)
        return time.perf_counter() - began

    def wait_until_quiet(self):
        """A worktree is removed after its run has ended."""
        wait_for(lambda: not list(self.world.home.glob("worktrees/change-*")), seconds=600)

    def _finish_items(self):
        count = FINISHED * self.scale
        flow = {"command": "true", "items": {"command": f"seq {count}", "limit": False}}
        with Simulation(time.time() - 30 * 86400, keep=self.world.root / "past") as sim:
            sim.add_flow({"id": "past", **flow})
            for first in range(1, count, 500):
                sim.script_listings("past", list(map(str, range(first, first + 500))))
                sim.run("past")
                sim.advance(3600)
        (self.world.root / "past/events").rename(self.world.home / "events")
        self.world.flow("past", **flow)

    def _fill_repository(self):
        """The first commit has the files, and each later one changes one of them."""

        def commit(files, parent=""):
            yield f"commit refs/heads/main\ncommitter {PERSON} now\ndata 7\nChange\n{parent}"
            for number, text in files:
                path = f"src/{number // 500}/{number // 20}/{number}.txt"
                yield f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"

        files = ((number, f"line {number}\n" * 20) for number in range(FILES * self.scale))
        stream = [*commit(files, "from refs/heads/main^0\n")]
        stream[0] = stream[0].replace(" now", " 1 Jan 2020 00:00:00 +0000")
        for number in range(COMMITS * self.scale):
            stream += commit([(number, "changed\n")])
        text = "".join(stream).replace(" now\n", time.strftime(" %d %b %Y %T %z\n"))
        command = ["git", "-C", self.github.bare, "fast-import", "--quiet", "--date-format=rfc2822"]
        subprocess.run(command, input=text, text=True, check=True)
        self.github.git("fetch")

    def _fill_mocks(self):
        count, line = OPEN * self.scale, "2027-01-01T00:00:00.0000000Z tests/test_cart.py passed\n"
        self.github.add_pulls(count)
        self.github.issues = [
            {"number": count + n, "title": "Mend it", "body": ANSWER, "labels": ["agent"] * (n % 2)}
            for n in range(1, count + 1)
        ]
        red, log = self.github.git("rev-parse", "origin/main"), line * (LOG_BYTES // len(line))
        failure = check("test", "failure", log * self.scale)
        self.github.ci = lambda sha: [failure if sha == red else check("test", "success")]
        for number in range(ALERTS * self.scale):
            self.slack.say(f"ALERT db{number} disk usage above 85%")
        settings = {"TOKEN": mock_slack.TOKEN, "CHANNEL": mock_slack.CHANNEL}
        settings["API_URL"] = self.slack.url
        lines = (f"SLACK_{name}={value}\n" for name, value in settings.items())
        self.agents.write(".config/fsmcron/on-call.env", "".join(lines))

    def _add_change_flow(self):
        size, total = DIFF_BYTES // DIFF_FILES, DIFF_BYTES * self.scale
        lines = f'seq -f "line %.0f, from round $FSMCRON_ROUND of $FSMCRON_RUN" {total}'
        self.world.flow(
            "change",
            command=f"{lines} | head -c {total} | split -a 4 -b {size} - src/new-; echo Add files",
            verify="test -s src/new-aaaa",
            deliver={"approve": False, "pull_request": {"until": "open", "max_open": 10}},
            context={"working_directory": str(self.github.checkout), "worktree": True},
        )

    def _park_runs(self):
        """In a repository of one file, since each has a worktree."""
        self.agents.call("git", "init")
        self.agents.call("git", "commit", "--allow-empty", "-m", "Start")
        self.world.flow(
            "waits",
            items={"command": f"seq {WAITING * self.scale}", "limit": False, "parallel": 4},
            command=f"echo $FSMCRON_ITEM_KEY $FSMCRON_ROUND > file; echo '{ANSWER}'",
            deliver={"approve": True, "command": "true"},
            context={"working_directory": str(self.agents.project), "worktree": True},
        )
        self.world.cli("run", "waits")

        def waiting():
            time.sleep(1)
            rows = self.world.lines("items", "waits")
            return {row["state"] for row in rows} == {"waiting"} and [row["run"] for row in rows]

        self.waiting = wait_for(waiting, seconds=1800)


def measure():
    mock_slack.PAGE = 999
    with ExitStack() as stack:
        scenes = Scene(stack, 1), Scene(stack, 10)
        print("\n| Command | Usual size | Ten times that |\n|---|---|---|")
        for part in (with_waiting_runs, with_finished_items, with_recipes, with_large_change):
            part(scenes)


def compare(scenes, title, seconds, repeats=REPEATS):
    """The sizes take turns, so that whatever else slows the machine slows both."""
    rounds = [list(map(seconds, scenes)) for _ in range(repeats)]
    cells = (f"{1000 * median(times):,.0f} ms" for times in zip(*rounds, strict=True))
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def compare_command(scenes, title, words, status=0, repeats=REPEATS):
    compare(scenes, title, lambda it: it.seconds(*words.split(), status=status), repeats)


def with_waiting_runs(scenes):
    among = f"{WAITING} runs waiting; {10 * WAITING}"
    for words in ("report", "status", "items waits", "why waits --item 1"):
        compare_command(scenes, f"`{words.replace('waits', 'FLOW')}`, {among}", words)
    compare_command(scenes, f"`worktrees`, {among}", "worktrees", repeats=1)
    for verb, *more in (["diff"], ["approve"], ["reject"], ["reply", "Again."]):
        compare(
            scenes,
            f"`{verb}`, {among}",
            lambda it, verb=verb, more=more: it.seconds(verb, it.waiting.pop(), *more),
        )


def with_finished_items(scenes):
    among = f"{FINISHED:,} items done; {10 * FINISHED:,}"
    compare_command(scenes, f"`items` with no index, {among}", "items past", repeats=1)
    compare_command(scenes, f"`items`, {among}", "items past")
    compare_command(scenes, f"`why --item` for the oldest, {among}", "why past --item 1")
    compare_command(scenes, f"`run --dry-run`, {among}", "run past --dry-run")
    compare_command(scenes, f"A listing, {among}", "run past --wait", NOTHING_NEW)


def with_recipes(scenes):
    compare_command(scenes, "`recipes`", "recipes")
    names = iter(["pr-review", "issue-triage", "issue-to-pr", "build-fixer", "digest", "on-call"])
    twice = (name for name in names for _ in scenes)
    compare(scenes, "`add --recipe`", lambda it: it.add_recipe(next(twice)), 6)
    for name, size in {
        "build-fixer": "a failed job's log of 1 MB; 10 MB",
        "digest": f"{COMMITS} commits; {10 * COMMITS}",
    }.items():
        compare(scenes, f"{name}'s gate, {size}", lambda it, name=name: it.gate_seconds(name))
    listed = f"{OPEN} issues and as many pull requests; {10 * OPEN}"
    for name in ("pr-review", "issue-triage", "issue-to-pr", "on-call"):
        for scene in scenes:
            scene.seconds("items", name, "--skip-backlog")
        size = f"{ALERTS} alerts; {10 * ALERTS:,}" if name == "on-call" else listed
        compare_command(scenes, f"{name}'s listing, {size}", f"run {name} --wait", NOTHING_NEW)


def with_large_change(scenes):
    size = f"{FILES:,} files and a diff of 1 MB; {10 * FILES:,} and 10 MB"
    compare_command(scenes, f"`run --trial`, {size}", "run change --trial", WAITS, 1)
    compare_command(scenes, "`diff`", "diff change")
    compare_command(scenes, "`reply --wait`", "reply change Again. --wait", WAITS, 1)
    compare_command(scenes, "`approve --wait`, which pushes", "approve change --wait", 0, 1)
    for scene in scenes:
        scene.wait_until_quiet()
    title = "A whole run with a worktree, a check and a pull request"
    compare_command(scenes, title, "run change --wait", 0, 1)
