"""A pull request that could not be opened is found out before any work is done."""

import shutil

import pytest

from fsmcron.base.errors import UserError
from fsmcron.runner.delivery.github import repository_of
from fsmcron.runner.delivery.remote import TryLater, over_network
from tests.runner.pull_request_flows import EDIT, flow, recorded
from tests.support.world import BIN, SYSTEM_PATH, require

TOKEN = "madeUpTokenOfNoKnownShape0000"


@pytest.fixture
def remote(world, github, monkeypatch):
    """Gives the repository that an address is taken for. Nothing is sent to it."""
    for name in ("GH_REPO", "GH_HOST", "GH_CONFIG_DIR", "XDG_CONFIG_HOME", "GH_ENTERPRISE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(github.checkout)

    def repository(address):
        github.git("config", "remote.origin.url", address)
        return repository_of("origin")[:2]

    return repository


def test_each_obstacle_is_named_before_the_command_runs(world, github):
    def assert_found(words, by_doctor=False):
        row = world.run("fix")
        assert words in row["detail"], row
        assert row["reason"] == "preflight_error"
        if by_doctor:
            assert words in world.cli("doctor", status=1).stdout

    flow(github, "touch ~/ran", context={"worktree": False})
    assert "it needs a worktree" in str(world.cli("validate", status=None))
    github.git("branch", "mine")
    flow(github, "touch ~/ran", context={"worktree": {"base": "mine"}})
    assert_found("origin has no branch mine", by_doctor=True)
    github.repository["permissions"]["push"] = False
    assert_found("cannot push to acme/app")
    github.fail("GET", "/app$", 404)
    assert_found("cannot see acme/app")
    github.log_out()
    assert_found("gh is not logged in to github.com")
    github.git("remote", "set-url", "origin", str(world.user / "moved.git"))
    assert_found("origin is not on GitHub")
    github.git("remote", "remove", "origin")
    assert_found("has no remote")
    assert "gh is not on PATH" in world.cli("validate", status=1, env={"PATH": str(BIN)}).stdout
    assert not (world.user / "ran").exists()
    assert not (world.home / "worktrees").exists()


def test_addresses_are_read_as_people_have_them(world, github, remote, monkeypatch):
    ssh = require(shutil.which("ssh", path=SYSTEM_PATH), "ssh")
    (world.user / "ssh").write_text("Host work\nHostName github.com\n")
    world.script("ssh", f'exec {ssh} -F ~/ssh "$@"')  # it would not look in a scratch HOME
    github.git("config", "url.https://github.com/.insteadOf", "hub:")
    for address in (
        "git@github.com:acme/app.git",
        "github.com:/acme/app",
        "ssh://git@ssh.github.com:443/acme/app.git",
        "git+ssh://git@work/acme/app",
        "git@work:acme/app.git",
        "https://www.GitHub.com/acme/app/",
        "https://me@example.com:secret@github.com:443/acme/app.git",
        "hub:acme/app",
    ):
        assert remote(address) == ("github.com", "acme/app"), address
    for address in ("https://git.invalid/acme/app", "backups.old/acme/app", "/srv/acme/app.git"):
        with pytest.raises(UserError, match="is not on GitHub"):
            remote(address)
    with (world.user / ".config/gh/hosts.yml").open("a") as hosts:
        hosts.write("git.invalid:\n  user: tester\n  oauth_token: made-up\n")
    assert remote("git@git.invalid:12/app.js.git") == ("git.invalid", "12/app.js")
    monkeypatch.setenv("GH_REPO", "acme/other")
    assert remote("/srv/mirror.git") == ("github.com", "acme/other")
    monkeypatch.setenv("GH_REPO", "other")
    with pytest.raises(UserError, match="OWNER/NAME"):
        remote("/srv/mirror.git")
    assert github.requests == []


def test_a_token_in_the_address_is_neither_logged_nor_sent(world, github):
    address = f"https://{TOKEN}@github.com/acme/app.git"
    github.git("config", "remote.origin.url", address)
    github.git("config", "--global", "--add", f"url.{github.bare}.insteadOf", address)
    flow(github, "git config remote.origin.url > address")
    assert "address holds a secret's value" in world.run("fix")["detail"]
    hook = github.bare / "hooks/pre-receive"
    hook.write_text(f"#!/bin/sh\necho 'could not read Password for {address}'; exit 1\n")
    hook.chmod(0o755)
    flow(github, EDIT)
    row = world.run("fix")
    assert (row["reason"], github.branches()) == ("delivery", ["main"])
    assert "for https://github.com/acme/app.git" in row["detail"]
    assert TOKEN not in recorded(world)


@pytest.mark.parametrize(
    ("said", "is_passing"),
    [
        ("Could not resolve host: github.com", True),
        ("The requested URL returned error: 503", True),
        ("! [rejected] a -> b (fetch first)", True),
        ("! [remote rejected] a -> b (Internal Server Error)", True),
        ("! [remote rejected] a -> b (push declined due to repository rule violations)", False),
        ("git@github.com: Permission denied (publickey).", False),
    ],
)
def test_only_what_may_pass_is_tried_again(said, is_passing):
    with pytest.raises(UserError) as raised, over_network():
        raise UserError(said)
    assert isinstance(raised.value, TryLater) == is_passing
