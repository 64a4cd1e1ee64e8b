"""The promises of tests/core/stories.py, on a few hundred seeds."""

from collections import Counter

import pytest

from fsmcron.core import calendar
from tests.core.stories import play


def test_random_stories_keep_every_promise():
    seen = Counter()
    for seed in range(400):
        try:
            seen += play(seed)
        except Exception as error:
            error.add_note(f"python benchmarks/seeds.py --first {seed} --count 1")
            raise
    reasons = {"overlap", "paused", "budget", "superseded", "preflight", "asleep", "down", "lost"}
    reasons |= {"listed", "withdrawn", "dropped"}
    assert reasons <= {reason for _, reason in seen}


def test_the_stories_notice_a_core_that_loses_slots(monkeypatch):
    monkeypatch.setattr(calendar, "_open", lambda *slot: None)
    with pytest.raises(AssertionError, match="lost"):
        for seed in range(20):
            play(seed)


@pytest.mark.parametrize("seed", [12228, 12878, 14387, 18253, 30421, 54107, 68031])
def test_a_story_that_once_broke_a_promise_keeps_them_all(seed):
    assert play(seed)
