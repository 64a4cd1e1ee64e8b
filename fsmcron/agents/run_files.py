"""What the files in a run's folder are called. Those of a later round end in its number."""

from fsmcron.core.values import Feedback
from fsmcron.flow.plan import Plan, Step, StepKind
from fsmcron.keeper.spec import GATE_OUTPUT

OUTPUT_FILE, ANSWER_FILE, DIFF_FILE = "output", "answer", "change.diff"
EARLIER_ANSWER_FILE, ITEM_FILE = "earlier-answer", "item"
SETUP_OUTPUT, DELIVERY_OUTPUT = "setup-output", "delivery-output"
# A run in tmux has only screen drawing for its output, so its conversation is kept beside that.
TRANSCRIPT_FILE = "transcript"


def output_file(step: Step, round: int) -> str:
    match step.kind:
        case "gate":
            return GATE_OUTPUT
        case "run" | "list":
            return OUTPUT_FILE
        case "setup":
            return SETUP_OUTPUT
        case "verify" if step.agent:
            return f"{review_folder(round)}/{OUTPUT_FILE}"
        case "verify":
            return _of_round("verify-output", round)
        case "follow":
            return _of_round("pr-checks", round)
    return DELIVERY_OUTPUT


def review_folder(round: int) -> str:
    """A reviewer's own run folder, so that nothing of the agent's is overwritten."""
    return _of_round("review", round)


def reply_file(round: int) -> str:
    return _of_round("reply", round)


def feedback_file(plan: Plan, feedback: Feedback, round: int) -> str:
    """The file that has all that was said of this round."""
    if feedback.kind == "reply":
        return reply_file(round)
    kind: StepKind = "verify" if feedback.kind == "verify" else "follow"
    steps = (step for step in plan.steps if (step.kind, step.index) == (kind, feedback.index))
    step = next(steps, Step(kind, None, None))  # an edit may have removed it
    return f"{review_folder(round)}/{ANSWER_FILE}" if step.agent else output_file(step, round)


def _of_round(name: str, round: int) -> str:
    return name if round == 1 else f"{name}-{round}"
