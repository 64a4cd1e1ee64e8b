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

# Each path, with the lines that it gains and loses if those are known.
Touched = Mapping[str, tuple[int, int] | None]


def touched_files(tree: Worktree, content: str, *globs: str) -> Touched:
    """A rename counts as both of its paths. With `globs`, only the files that match one."""
    options = ("diff-tree", "-r", "-z", "--numstat", "--no-renames", tree.base, content, "--")
    listing = git(
        tree.repository, *options, *(f":(top,glob){each.removeprefix('./')}" for each in globs)
    )
    rows = (line.split("\t", 2) for line in paths_in(listing))
    return {
        path: None if gains == "-" else (int(gains), int(losses)) for gains, losses, path in rows
    }


def concerns(deliver: Deliver, tree: Worktree, content: str, touched: Touched) -> tuple[str, ...]:
    found, globs = [], deliver.paths or ()
    if globs and (beyond := touched.keys() - touched_files(tree, content, *globs).keys()):
        found.append(f"it changes {_some(beyond)}, outside deliver.paths")
    if deliver.max_lines and (lines := sum(_totals(touched))) > deliver.max_lines:
        found.append(f"it changes {lines} lines, and deliver.max_lines is {deliver.max_lines}")
    settings: set[str] = set()
    for name in _settings_names():
        # By its folded name, as a Mac takes .Claude for .claude.
        if paths := {path for path in touched if name.lower() in path.lower().split("/")}:
            naming = [glob for glob in globs if name in glob.split("/")]
            settings |= paths - (touched_files(tree, content, *naming).keys() if naming else set())
    if settings:
        found.append(f"it changes the settings of CI or an agent, in {_some(settings)}")
    return tuple(found)


def summary_of(touched: Touched) -> str:
    if not touched:
        return "no file is changed"
    gains, losses = _totals(touched)
    lines = f" (+{gains} -{losses})" if gains or losses else ""
    return f"{plural(len(touched), 'file')}{lines}: {_some(touched)}"


def _settings_names() -> set[str]:
    agents = (name for each in vendors() for name in (*each.project_settings, *each.instructions))
    return {*CI_SETTINGS, *agents}


def _totals(touched: Touched) -> tuple[int, int]:
    counts = [each for each in touched.values() if each]
    return sum(gains for gains, _ in counts), sum(losses for _, losses in counts)


def _some(paths: Collection[str]) -> str:
    names = (plain(encodable(path))[-PATH_CHARS:] for path in sorted(paths)[:PATHS_NAMED])
    more = len(paths) - PATHS_NAMED
    return ", ".join(names) + (f" and {more} more" if more > 0 else "")
