"""Flows that open pull requests, in which a command stands in for the agent."""

from tests.support.world import wait_for

BRANCH = "fsmcron/fix-r1"
EDIT = "echo two > src/app.txt"


def flow(github, command=EDIT, pull_request=True, context=None, limits=None, **fields):
    github.world.flow(
        "fix",
        command=f"set -e\n{command}",
        context={"working_directory": str(github.checkout), "worktree": True, **(context or {})},
        deliver={"pull_request": pull_request, **(limits or {})},
        **fields,
    )


def approve(world, run="r1"):
    """Returns the run's row, once it has ended or needs a person again."""
    return world.lines("approve", run, "--wait", status=None)[0]


def ending(row):
    return row["outcome"], row.get("reason")


def held(world, reason, words=""):
    """Waits until the run is held like that, with no step under way. Returns the event."""

    def found():
        last = [it for it in world.events() if it["type"] in ("held", "step_started")][-1:]
        return last and last[0].get("reason") == reason and words in last[0]["detail"] and last[0]

    return wait_for(found, f"a hold for {reason}: {words}")


def on_remote(github, *args):
    return github.git("-c", "core.quotePath=false", *args, cwd=github.bare)


def changed(github, branch=BRANCH):
    """Each path in the pull request, with git's letter for how it differs."""
    listing = on_remote(github, "diff", "-z", "--name-status", "--no-renames", f"main...{branch}")
    words = listing.split("\0")[:-1]
    return dict(zip(words[1::2], words[::2], strict=True))


def worktree(world, run="r1"):
    return world.home / "worktrees" / f"fix-{run}"


def assert_tidy(world, github):
    assert world.lines("worktrees") == []
    assert list((world.home / "worktrees").iterdir()) == []
    assert github.git("branch", "--list", "fsmcron*") == ""


def recorded(world):
    """All that the home's log, runs and daemon have written."""
    files = [*world.home.glob("events/*"), *world.home.glob("runs/**/*"), *world.home.glob("*.log")]
    return "".join(file.read_text(errors="replace") for file in files if file.is_file())
