"""What the adapter process is asked to do. It is the file `agent.json` in the run's folder.

The adapter is the keeper's child. Its standard output is kept as the run's output; it writes the
full answer to `answer` in the folder, and appends `activity`, `detail`, `answered` and `report`
to the step's journal. It holds no secret: those are in the adapter's environment.
"""

from msgspec import DecodeError, Struct, json

from fsmcron.agents.run_files import ITEM_FILE
from fsmcron.agents.vendor import vendor
from fsmcron.base.regular import regular
from fsmcron.core.values import Feedback, Past
from fsmcron.flow.spec import Flow
from fsmcron.sandbox.policy import OUTBOX, Policy

TASK_FILE = "agent.json"


class Terminal(Struct, frozen=True):
    """A session on the home's private tmux server."""

    socket: str
    session: str


class HostRun(Struct, frozen=True):
    """A live interactive run, whose conversation should get the prompt once it is idle."""

    folder: str
    journal: str
    terminal: Terminal


class Round(Struct, frozen=True):
    """One after the first. `file` has the whole of what its `feedback` sums up."""

    number: int
    feedback: Feedback
    file: str


class Review(Struct, frozen=True):
    """The flow whose work is to be reviewed, and its run's folder and round."""

    flow: Flow
    folder: str
    round: int = 1


class AgentTask(Struct, frozen=True, omit_defaults=True):
    """`resume` continues a conversation, and `fork` starts from a copy of one.

    `pass_env` names the API-key variables that the agent may keep. `output_bytes` caps each file
    that the adapter writes, and `start_seconds` is how long the agent may take to show life.
    `due` is the slot's ISO time in the flow's `timezone`. If the run `was_interrupted`, as by a
    usage limit, `resume` is its own conversation, which has had the prompt and must go on.

    `masked` names the variables from its `env_file`, and `withheld` those that a sandboxed shell
    does not get. Daily budgets halt it if it `is_budgeted`. The adapter adds the `policy`.
    If it `is_reopened`, it has no prompt, and a person continues `resume` until they exit.
    It has a `past` if it goes on from an earlier run of its item.
    """

    flow: Flow
    folder: str
    journal: str
    state_folder: str
    pass_env: tuple[str, ...] = ()
    terminal: Terminal | None = None
    resume: str | None = None
    fork: str | None = None
    into: HostRun | None = None
    output_bytes: int | None = 16 * 2**20
    start_seconds: float = 45.0
    due: str = ""
    timezone: str = "UTC"
    was_interrupted: bool = False
    masked: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    is_budgeted: bool = False
    policy: Policy | None = None
    is_reopened: bool = False
    round: Round | None = None
    review: Review | None = None
    past: Past | None = None
    quota_percent: float | None = None

    @property
    def run_folder(self) -> str:
        return self.review.folder if self.review else self.folder

    @property
    def has_sandbox(self) -> bool:
        if self.flow.safety.tier == "readonly":
            return vendor(self.flow.agent).needs_sandbox_to_read
        return self.flow.is_sandboxed

    @property
    def conversation(self) -> str | None:
        """The conversation that the run starts from, if any."""
        return self.resume or self.fork

    @property
    def cursor_file(self) -> str:
        return f"{self.folder}/{OUTBOX}/cursor" if self.has_sandbox else f"{self.folder}/cursor"

    @property
    def payload_file(self) -> str:
        return f"{self.run_folder}/payload"

    @property
    def item_file(self) -> str:
        return f"{self.run_folder}/{ITEM_FILE}"

    @property
    def gate_output_file(self) -> str:
        return f"{self.run_folder}/gate-output"


def task_in(folder: str) -> AgentTask | None:
    """What a run was asked to do, if it was an agent's and its folder is still kept."""
    try:
        with open(f"{folder}/{TASK_FILE}", "rb", opener=regular) as file:
            return json.decode(file.read(), type=AgentTask)
    except (OSError, DecodeError):
        return None
