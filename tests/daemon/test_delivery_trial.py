"""A seeded slice of the delivery trial, and proof that its judge can fail."""

import pytest

from tests.daemon import delivery_trial
from tests.daemon.delivery_marks import faults, parse

SOUND = """\
listed propose 1 1
worked propose 1 1 r1 1
failed propose 1 1 r1 1
worked propose 1 1 r1 2
passed propose 1 1 r1 2
approved propose 1 1 r1 2
answered propose 1 1 r1 2
pushed propose 1 1 r1 2
sent propose 1 1 r1 2
listed ask 1 1
worked ask 1 1 r2 1
passed ask 1 1 r2 1
rejected ask 1 1 r2 1
listed merge 1 1
worked merge 1 1 r3 1
passed merge 1 1 r3 1
pushed merge 1 1 r3 1
green merge 1 1 r3 1
sent merge 1 1 r3 1
opened propose 1 1 r1 2
opened merge 1 1 r3 1
merged merge 1 1 r3 1
"""


def faults_in(text):
    return {name for name, _ in faults(parse(text), delivery_trial.FLOWS)}


def test_random_sigkills_among_items_rounds_approvals_and_deliveries(github):
    found, places = delivery_trial.random_kills(github, kills=10, seed=27, backlog=2)
    assert delivery_trial.is_clean(found), (found, places)
    assert all(found[what] for what in ("failed", "replied", "rejected", "opened", "merged")), found


def test_sound_marks_have_no_fault():
    assert not faults_in(SOUND)


@pytest.mark.parametrize(
    ("extra", "fault"),
    [
        ("worked merge 1 1 r3 1", "items_doubled"),
        ("worked merge 1 1 r9 2", "items_doubled"),
        ("worked ask 1 1 r2 2", "items_doubled"),
        ("listed ask 1 2", "items_dropped"),
        ("sent propose 1 1 r1 2", "deliveries_doubled"),
        ("pushed propose 1 1 r1 2", "deliveries_doubled"),
        ("opened merge 1 1 r3 1", "deliveries_doubled"),
        ("merged merge 1 1 r3 1", "deliveries_doubled"),
        ("pushed merge 1 1 r3 2", "unchecked"),
        ("sent ask 1 1 r2 1", "unapproved"),
        ("approved propose 1 1 r1 2", "answers_lost"),
    ],
)
def test_the_judge_notices_what_should_not_have_happened(extra, fault):
    assert faults_in(f"{SOUND}{extra}\n") == {fault}


@pytest.mark.parametrize(
    ("missing", "fault"),
    [
        ("sent propose 1 1 r1 2", "items_dropped"),
        ("opened propose 1 1 r1 2", "items_dropped"),
        ("merged merge 1 1 r3 1", "items_dropped"),
        ("rejected ask 1 1 r2 1", "items_dropped"),
        ("passed propose 1 1 r1 2", "unchecked"),
        ("green merge 1 1 r3 1", "unchecked"),
        ("approved propose 1 1 r1 2", "unapproved"),
    ],
)
def test_the_judge_notices_what_is_missing_or_came_too_late(missing, fault):
    without = SOUND.replace(f"{missing}\n", "")
    assert faults_in(without) == {fault}
    assert fault == "items_dropped" or fault in faults_in(f"{without}{missing}\n")
