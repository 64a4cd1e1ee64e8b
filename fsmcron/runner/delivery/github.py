"""GitHub's REST API, through `gh api`, which has the user's login and proxy settings."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.parser import HeaderParser
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from fsmcron.base.children import ChildFailed, run_child
from fsmcron.base.errors import UserError
from fsmcron.base.git import git
from fsmcron.core.values import PullRequestStatus
from fsmcron.runner.delivery.remote import TryLater

REQUEST_SECONDS = 60
# GitHub asks for this much patience after a secondary limit that names no time.
LIMIT_SECONDS = 60
# Without this, a newer gh withholds a log that has colours in it. An older one has no such option.
RAW = "--allow-escape-sequences"
NEEDS_LOGIN = 4  # gh's exit status
QUIET = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "GH_PAGER": ""}
COLOURING = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
GITHUB = "github.com"
NAME = r"(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
URL = re.compile(rf"(?P<scheme>[\w+]+)://(?:[^/]+@)?(?P<host>[\w.-]+)(?::\d*)?/+{NAME}")
SCP_ADDRESS = re.compile(rf"(?P<scheme>)(?:[^/]+@)?(?P<host>[\w.-]+):/?{NAME}")
GH_REPO = re.compile(rf"(?:(?:https?://)?(?P<host>[\w.-]+)/)?{NAME}")

Json = dict[str, Any]


class Refused(UserError):
    """GitHub has answered with this `status`, and would do so again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Repository(NamedTuple):
    """`name` is OWNER/NAME. Paths are given from the repository's own."""

    host: str
    name: str
    env: Mapping[str, str] | None = None

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        return _parsed(self.request(method, path, body)[1])

    def pages(self, path: str, key: str | None = None) -> Iterator[Json]:
        """Each entry of a list, which is under `key` if the answer is an object."""
        for page in count(1):
            query = f"{'&' if '?' in path else '?'}per_page=100&page={page}"
            headers, text = self.request("GET", path + query)
            yield from _parsed(text)[key] if key else _parsed(text)
            if 'rel="next"' not in headers.get("link", ""):
                return

    def request(
        self, method: str, path: str, body: Json | None = None
    ) -> tuple[dict[str, str], str]:
        """The answer's headers and text. Raises TryLater, Refused or UserError."""
        argv = ["gh", "api", "--include", f"--hostname={self.host}", f"--method={method}"]
        argv += [f"repos/{self.name}{path}", *(["--input=-"] if body else [])]
        done = self._run(argv, json.dumps(body).encode() if body else b"")
        if RAW.encode() in done.stderr and method == "GET":
            done = self._run([*argv, RAW], b"")
        answer = re.match(
            r"HTTP/\S+ (\d+).*?\n(.*?)\r?\n\r?\n(.*)", done.stdout.decode(errors="replace"), re.S
        )
        if not answer:
            said = done.stderr.decode(errors="replace").strip()
            if done.returncode == NEEDS_LOGIN or "gh auth login" in said:
                raise UserError(self._logged_out)
            raise TryLater(f"GitHub cannot be reached: {said}")
        headers = {name.lower(): it for name, it in HeaderParser().parsestr(answer[2]).items()}
        if (status := int(answer[1])) >= 300:
            raise self._error(status, headers, answer[3], f"{method} repos/{self.name}{path}")
        return headers, answer[3]

    def token(self) -> str:
        """gh's, for this host. It is empty if there is none."""
        done = self._run(["gh", "auth", "token", f"--hostname={self.host}"], b"")
        return os.fsdecode(done.stdout).strip()

    def _run(self, argv: list[str], data: bytes) -> subprocess.CompletedProcess[bytes]:
        env = {k: v for k, v in (self.env or os.environ).items() if k not in COLOURING} | QUIET
        try:
            return subprocess.run(
                argv, input=data, env=env, capture_output=True, timeout=REQUEST_SECONDS
            )
        except FileNotFoundError:
            raise UserError("gh is not on PATH; install it, then restart the daemon") from None
        except subprocess.TimeoutExpired:
            raise TryLater(f"GitHub did not answer within {REQUEST_SECONDS} s") from None

    @property
    def _logged_out(self) -> str:
        return f"gh is not logged in to {self.host}; run gh auth login"

    def _error(self, status: int, headers: Mapping[str, str], text: str, asked: str) -> UserError:
        said = ""
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            error = json.loads(text)
            details = (
                it if isinstance(it, str) else it.get("message") for it in error.get("errors", ())
            )
            said = ": ".join(filter(None, (error["message"], *details)))
        message = f"GitHub answered {status} to {asked.partition('?')[0]}"
        if said:
            message += f": {said}"
        if status in (403, 429) and (wait := headers.get("retry-after", "")).isdigit():
            return TryLater(message, time.time() + int(wait))
        reset = headers.get("x-ratelimit-reset", "")
        if status in (403, 429) and headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
            return TryLater(message, float(reset))
        if status == 429 or (status == 403 and "rate limit" in said.lower()):
            return TryLater(message, time.time() + LIMIT_SECONDS)
        if status >= 500 or status == 408:
            return TryLater(message)
        return UserError(self._logged_out) if status == 401 else Refused(status, message)


def repository_of(remote: str) -> Repository:
    """The one that this remote of the current directory is, unless GH_REPO names another."""
    if named := os.environ.get("GH_REPO"):
        if not (found := GH_REPO.fullmatch(named)):
            raise UserError("GH_REPO names no repository; set it to OWNER/NAME")
        return Repository(found["host"] or os.environ.get("GH_HOST") or GITHUB, found["name"])
    remedy = "if it is a mirror, set GH_REPO to OWNER/NAME"
    for address in addresses_of(remote):
        if found := URL.fullmatch(address) or SCP_ADDRESS.fullmatch(address):
            is_ssh = "ssh" in (found["scheme"] or "ssh")
            host = (_real_host(found["host"]) if is_ssh else found["host"]).lower()
            repository = Repository(
                re.sub(r"^(ssh|www)\.(?=github\.com$)", "", host), found["name"]
            )
            # Only a login tells GitHub Enterprise from any other server, which must not be called.
            if repository.host == GITHUB or repository.token():
                return repository
            remedy = f"if {host} is GitHub Enterprise, run gh auth login --hostname {host}"
    raise UserError(f"the remote {remote} is not on GitHub; {remedy}")


def addresses_of(remote: str) -> tuple[str, str]:
    """Either may be the true one: `insteadOf` can lead from a short name, or to a mirror."""
    used = git(".", "remote", "get-url", "--", remote)
    written = git(".", "config", "--get-all", f"remote.{remote}.url")
    return written.partition("\n")[0], used


def status_of(pull: Json) -> PullRequestStatus:
    is_merged = pull.get("merged_at") or pull.get("merged")
    status = PullRequestStatus(pull["html_url"], pull["state"], pull["head"]["sha"])
    return replace(status, state="merged") if is_merged else status


def pull_path(url: str) -> str:
    return f"/pulls/{url.rpartition('/')[2]}"


def ask_after(url: str, env: Mapping[str, str] | None = None) -> PullRequestStatus:
    """One that has been deleted, with its repository, is taken as closed."""
    host, owner, name = url.partition("://")[2].split("/")[:3]
    try:
        pull = Repository(host, f"{owner}/{name}", env).call("GET", pull_path(url))
    except Refused as refusal:
        if refusal.status not in (404, 410):
            raise
        return PullRequestStatus(url, "closed")
    return replace(status_of(pull), url=url)


def _real_host(alias: str) -> str:
    """People with two accounts give GitHub other names in ~/.ssh/config."""
    with suppress(ChildFailed):
        settings = run_child(["ssh", "-G", "--", alias], REQUEST_SECONDS).decode(errors="replace")
        if found := re.search(r"(?m)^hostname (\S+)", settings):
            return found[1]
    return alias


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # a captive portal's page, or an answer that was cut short
        raise TryLater("GitHub's answer could not be read") from None
