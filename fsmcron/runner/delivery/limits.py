"""What a change touches, and whether that is more than may be delivered unasked."""

from collections.abc import Collection, Mapping

from fsmcron.agents.vendor import vendors
from fsmcron.base.git import git, paths_in
from fsmcron.base.text import encodable, plain, plural
from fsmcron.flow.spec import Deliver
from fsmcron.runner.worktree_record import Worktree

# CI runs what these say, often with secrets, before anyone has looked at the pull request.
CI_SETTINGS = """
    .github .gitlab-ci.yml .gitlab .circleci .buildkite .travis.yml .drone.yml .woodpecker .forgejo
    .gitea Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .pre-commit-config.yaml .husky
""".split()  # noqa: SIM905
PATHS_NAMED, PATH_CHARS = 5, 100
COMPARE = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")

# Each path, with the lines that it gains and loses if those are known.
Touched = Mapping[str, tuple[int, int] | None]


def touched_paths(tree: Worktree, content: str, *globs: str) -> set[str]:
    """A rename counts as both of its paths. With `globs`, only those that match one."""
    pathspecs = (f":(top,glob){each.removeprefix('./')}" for each in globs)
    listing = git(tree.repository, *COMPARE, "--name-only", tree.base, content, "--", *pathspecs)
    return set(paths_in(listing))


def touched_files(tree: Worktree, content: str) -> Touched:
    listing = git(tree.repository, *COMPARE, "--numstat", tree.base, content, "--")
    rows = (line.split("\t", 2) for line in paths_in(listing))
    return {
        path: None if gains == "-" else (int(gains), int(losses)) for gains, losses, path in rows
    }


def concerns(deliver: Deliver, tree: Worktree, content: str, touched: Touched) -> tuple[str, ...]:
    found, globs = [], deliver.paths or ()
    if globs and (beyond := touched.keys() - touched_paths(tree, content, *globs)):
        found.append(f"it changes {some_of(beyond)}, outside deliver.paths")
    if deliver.max_lines and (lines := sum(_totals(touched))) > deliver.max_lines:
        found.append(f"it changes {lines} lines, and deliver.max_lines is {deliver.max_lines}")
    settings: set[str] = set()
    for name in _settings_names():
        # By its folded name, as a Mac takes .Claude for .claude.
        if paths := {path for path in touched if name.lower() in path.lower().split("/")}:
            naming = [glob for glob in globs if name in glob.split("/")]
            settings |= paths - (touched_paths(tree, content, *naming) if naming else set())
    if settings:
        found.append(f"it changes the settings of CI or an agent, in {some_of(settings)}")
    return tuple(found)


def summary_of(touched: Touched) -> str:
    if not touched:
        return "no file is changed"
    gains, losses = _totals(touched)
    lines = f" (+{gains} -{losses})" if gains or losses else ""
    return f"{plural(len(touched), 'file')}{lines}: {some_of(touched)}"


def _settings_names() -> set[str]:
    agents = (name for each in vendors() for name in (*each.project_settings, *each.instructions))
    return {*CI_SETTINGS, *agents}


def _totals(touched: Touched) -> tuple[int, int]:
    counts = [each for each in touched.values() if each]
    return sum(gains for gains, _ in counts), sum(losses for _, losses in counts)


def some_of(paths: Collection[str]) -> str:
    names = (plain(encodable(path))[-PATH_CHARS:] for path in sorted(paths)[:PATHS_NAMED])
    more = len(paths) - PATHS_NAMED
    return ", ".join(names) + (f" and {more} more" if more > 0 else "")
