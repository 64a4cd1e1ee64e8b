"""The Mac's branches, as far as Linux can show: what Seatbelt and Claude Code would be given."""

import pytest

from fsmcron.agents.claude.user_grants import undone
from fsmcron.agents.refusal import Refusal
from fsmcron.base import platform
from fsmcron.sandbox.policy import Policy
from fsmcron.sandbox.wrapper import wrapped

POLICY = Policy(
    "/p",
    {"/p/.git/hooks": "read", "/p": "write", "/h/state": "write", "/h": "none", '/a"b': "none"},
)


@pytest.fixture(autouse=True)
def mac(monkeypatch):
    monkeypatch.setattr(platform, "IS_MAC", True)


def test_in_the_profile_a_nearer_path_comes_later_and_so_decides():
    program, _, profile, *argv = wrapped(POLICY, ["make", "test"], {})
    assert (program, argv) == ("/usr/bin/sandbox-exec", ["make", "test"])
    rules = (
        "(deny file-write*)",
        r'(deny file-read-data (subpath "/a\"b"))',
        '(deny file-read-data (subpath "/h"))',
        '(allow file-read-data (subpath "/h/state"))',
        '(allow file-write* (subpath "/p"))',
        '(deny file-write* (subpath "/p/.git/hooks"))',
        "(deny network-outbound)",
    )
    places = [profile.index(rule) for rule in rules]
    assert places == sorted(places) and '"*:*"' not in profile


def test_the_users_grants_are_closed_unless_one_holds_the_project():
    def answer(*rules):
        settings = {"permissions": {"allow": rules}}
        return {"sources": [{"source": "userSettings", "settings": settings}]}

    assert undone(POLICY, answer("Edit(//notes/**)", "Edit(src/**)"), "/c").closed == ("/notes",)
    with pytest.raises(Refusal, match="opens all of / "):
        undone(POLICY, answer("Edit(//**)"), "/c")
