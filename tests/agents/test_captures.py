"""Endings that take the real CLIs minutes to reach, from captures of their output."""

import json
import random
from pathlib import Path

import pytest

from fsmcron.agents.claude.stream import ClaudeStream
from fsmcron.agents.codex.stream import CodexStream
from fsmcron.agents.gemini.stream import GeminiStream
from fsmcron.agents.transcript import pieces_of
from fsmcron.core.inputs import Exit
from fsmcron.core.verdicts import judge_run
from fsmcron.flow.plan import Plan, compile_steps
from fsmcron.flow.spec import Flow

CAPTURES = Path(__file__).parent / "captures"
STREAMS = {"claude": ClaudeStream, "codex": CodexStream, "gemini": GeminiStream}
TIMED_OUT = None


def records_of(capture):
    return [json.loads(line) for line in (CAPTURES / f"{capture}.jsonl").read_text().splitlines()]


def verdict_on(agent, records, status):
    stream = STREAMS[agent]()
    for record in records:
        stream.feed(record)
    if status is TIMED_OUT:
        exit = Exit("r1.1", "f", signal=15, stopped="timeout", report=stream.report)
    else:
        stream.exited(status, "")
        exit = Exit("r1.1", "f", code=status, report=stream.report)
    spec = Flow(prompt="hi", agent=agent)
    plan = Plan(spec, "", compile_steps(spec))
    return judge_run(plan, plan.steps[0], exit, 0)


@pytest.mark.parametrize(
    ("capture", "status", "reason"),
    [
        ("claude.api-hang", TIMED_OUT, "unreachable"),
        ("claude.conn-refused", 1, "unreachable"),
        ("claude.http-401", 1, "auth"),
        ("claude.http-401-oauth", 1, "auth"),
        ("claude.http-429", 1, "usage_limit"),
        ("claude.http-429-retry-after-45", 0, None),
        ("claude.http-429-retry-after-3600", 1, "usage_limit"),
        ("claude.http-500", 1, "unreachable"),
        ("claude.rate-limit-warning", 0, None),
        ("claude.usage-limit-apikey", 1, "usage_limit"),
        ("codex.conn-refused", TIMED_OUT, "unreachable"),
        ("codex.no-key", 1, "auth"),
        ("codex.sigterm", 1, "exit"),
        ("codex.sigterm", 0, "agent_error"),
        ("gemini.conn-refused", 1, "unreachable"),
        ("gemini.http-429", 173, "usage_limit"),
        ("gemini.http-500", 244, "unreachable"),
        ("gemini.max-turns", 53, "max_turns"),
        ("gemini.sigterm", 143, "exit"),
    ],
)
def test_each_gets_its_reason(capture, status, reason):
    verdict = verdict_on(capture.split(".")[0], records_of(capture), status)
    assert (verdict.outcome, verdict.reason) == ("failed" if reason else "succeeded", reason)


def test_unknown_records_from_a_newer_cli_change_nothing():
    known = records_of("claude.rate-limit-warning")
    new = [{"type": "hologram"}, {"type": "system", "subtype": "x"}, {"type": "assistant"}, {}]
    assert verdict_on("claude", [*new, *known, *new], 0) == verdict_on("claude", known, 0)


def scrambled(value, chance):
    if chance.random() < 0.1:
        return chance.choice([None, 7, "x", [], {}, [{}], [7], True])
    if isinstance(value, dict):
        return {key: scrambled(each, chance) for key, each in value.items()}
    return [scrambled(each, chance) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("path", sorted(CAPTURES.iterdir()), ids=lambda path: path.stem)
def test_records_of_any_shape_never_turn_a_failed_exit_green(path):
    agent, chance = path.name.split(".")[0], random.Random(4)
    for _ in range(50):
        records = [
            {key: scrambled(value, chance) for key, value in record.items()}
            for record in records_of(path.stem)
        ]
        assert verdict_on(agent, records, 1).outcome == "failed"
        pieces = [
            piece for each in records for piece in pieces_of(agent, json.dumps(each).encode())
        ]
        assert all(isinstance(piece.text, str) for piece in pieces)
