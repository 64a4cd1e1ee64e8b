"""What a keeper is asked to do. It holds secrets, so it travels only through pipes."""

from typing import TypedDict

# The bytes themselves, the path of a file that has them, or that path with a start and a size.
FileContent = bytes | str | tuple[str, int, int]


class Pane(TypedDict):
    """The tmux session that an interactive step runs in."""

    program: str
    socket: str
    session: str
    starter: list[str]  # the command that makes the session


class StepSpec(TypedDict, total=False):
    journal: str
    argv: list[str]
    cwd: str
    env: dict[str, str | None]  # changes to the launcher's own; None removes a variable
    timeout: float | None
    folder: str  # the run's folder; the health check has none
    state_folder: str
    files: dict[str, bytes | None]  # to put in the folder first; None removes one
    secrets_file: str  # a JSON list of more secrets
    joined: dict[str, list[FileContent]]  # files to put in the folder, each made of several
    answer: str  # a file that gets a copy of what this step alone prints
    has_markers: bool  # a command's last line may be one
    output: str  # the file in the folder that keeps what it prints
    is_gate: bool  # its stdout is an answer, which the run will read
    output_bytes: int | None
    skip_when: str | None
    patterns: list[str] | None
    is_agent: bool
    secrets: list[str]  # masked in the log's excerpts
    masked: list[str]  # masked in the output files too
    credentials: list[str]  # a cursor may hold none of these
    pane: Pane
    umask: int


# Set for everything that a step starts, so that strays can be found once their parents are gone.
# Its value is `journal.mark_of` the step's journal.
STEP_MARK = "FSMCRON_STEP"
# Set for the daemon and the tmux server: a run that happens to start one must not end it.
DETACHED_MARK = "FSMCRON_DETACHED"

GATE_OUTPUT = "gate-output.new"
# It takes the place of `gate-output` once the slot is over.
MASKED_GATE_OUTPUT = "gate-output.masked"

# What follows the program in each keeper's command line, before its code.
KEEPER_OPTIONS = ["-I", "-S", "-c"]


def is_keeper_command(argv: list[str]) -> bool:
    return argv[1:4] == KEEPER_OPTIONS and "; from fsmcron.keeper." in "".join(argv[4:5])
