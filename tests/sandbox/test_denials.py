"""The line that a denial gives is whole, and never opens the user's home."""

import pytest

from fsmcron.sandbox.denials import denials_in
from fsmcron.sandbox.policy import Policy


@pytest.mark.parametrize(
    ("said", "advice"),
    [
        ("bash: line 1: HOME/my app/z: Read-only file system", '"write": ["HOME/my app"]'),
        ("sh: 1: cannot create HOME/my app/z: Read-only file system", '"write": ["HOME/my app"]'),
        ("touch: cannot touch 'HOME/new': Read-only file system", '"write": ["HOME/new"]'),
        ("fatal: cannot copy '/usr/x' to 'HOME/project/y': Read-only file system", None),
        (r"Network access to \"example.com\" was blocked", '"network": ["example.com"]'),
        ("curl: (6) Could not resolve host: example.com", '"network": ["example.com"]'),
        ("cat: HOME/absent: No such file or directory", None),
    ],
)
def test_advice(tmp_path, monkeypatch, said, advice):
    monkeypatch.setenv("HOME", home := str(tmp_path.resolve()))
    (tmp_path / "my app").mkdir()
    policy = Policy(f"{home}/project", {f"{home}/project": "write"})
    found = denials_in(said.replace("HOME", home), policy)
    assert [advice.replace("HOME", home) in each for each in found] == [True] * bool(advice)
