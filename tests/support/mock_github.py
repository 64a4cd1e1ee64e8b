"""A stand-in for GitHub's acme/app, which the real gh reaches by a socket and git by a folder.

    def test_red(world, github):
        sha = github.commit({"src/app.txt": "broken\\n"})
        github.ci = lambda sha: [check("test", "failure", log="1 failed")]

git shows gh the folder in place of the URL, so gh cannot tell the repository from the checkout:
name it, with `--repo` or GH_REPO. `git config remote.origin.url` has the URL as written.
"""

import json
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
import traceback
from collections import namedtuple
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import pytest

from tests.support.world import SYSTEM_PATH, require

REPO = "/repos/acme/app"
API, WEB = "https://api.github.com", "https://github.com/acme/app"
# Another host, as at GitHub, so gh sends no token. The socket carries every host's requests.
DOWNLOADS = "https://downloads.invalid"
USER = {"login": "tester", "id": 1, "type": "User"}
PASSING = ("success", "neutral", "skipped")
FIRST_RUN, FIRST_JOB = 5000, 70000  # far apart, so that one id taken for the other is a 404
MERGE_METHODS = {
    "merge": ("allow_merge_commit", "Merge commits"),
    "squash": ("allow_squash_merge", "Squash merges"),
    "rebase": ("allow_rebase_merge", "Rebase merges"),
}
# With a version, a newer gh does not rewrite these files.
GH_CONFIG = 'version: "1"\nhttp_unix_socket: {socket}\ntelemetry: disabled\n'
GH_HOSTS = """\
github.com:
  user: tester
  oauth_token: {token}
  git_protocol: https
  users:
    tester:
      oauth_token: {token}
"""
GIT_CONFIG = """\
[user]
name = Tester
email = tester@example.com
[url "{bare}"]
insteadOf = {url}
# Any other URL is refused, so that a mistake cannot reach a real host.
[protocol]
allow = never
[protocol "file"]
allow = always
"""

Request = namedtuple("Request", "method path body")
Reply = namedtuple("Reply", "status payload headers", defaults=[{}])


def check(name, conclusion, log=""):
    """A job of GitHub Actions, which is in progress while `conclusion` is None."""
    return {"name": name, "conclusion": conclusion, "log": log}


def status(context, state, description=""):
    """A commit status, as a CI outside GitHub reports."""
    return {"context": context, "state": state, "description": description}


@pytest.fixture
def github(world):
    mock = MockGitHub(world)
    yield mock
    mock.stop()
    assert not mock.crashes, mock.crashes[0]


class Refusal(Exception):
    def __init__(self, status, message=None, headers=None, **more):
        payload = {"message": message or HTTPStatus(status).phrase, **more}
        payload |= {"documentation_url": "https://docs.github.com/rest", "status": str(status)}
        super().__init__(payload["message"])
        self.reply = Reply(status, payload, headers or {})


class Hold:
    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()
        self.dropped = False

    def release(self, drop=False):
        """Let the request go on. With `drop`, it ends here, with no answer and no more effect."""
        self.dropped = drop
        self.released.set()


class MockGitHub:
    """`requests` has each path with its query. A fault's regex searches the path without it.

    `merges` has each merged pull request's number and head, and its `merge_commit_sha` the result.
    `blocks_merge` stands for branch protection. While `knows_mergeable` is false, `mergeable` is
    null, as it is at GitHub for a moment after each push. An issue needs `number` and `title`,
    and takes `body`, `labels` (names), `state` and `author_association`. `comments` has the texts
    posted on each issue or pull request, by its number.
    """

    def __init__(self, world):
        for name in ("gh", "git"):
            require(shutil.which(name, path=SYSTEM_PATH), name)
        self.world, self.token = world, "gho_madeUpToken0000000000000000000000000"
        self.bare, self.checkout = world.root / "github/app.git", world.user / "code/app"
        self.requests, self.merges, self.issues, self.crashes = [], [], [], []
        self.comments = {}
        self.ci = lambda sha: []
        # Files that Actions cannot read. Each fails a run of its own, which has no job.
        self.broken_workflows = []
        self.blocks_merge, self.knows_mergeable = False, True
        self.repository = {
            "id": 1,
            "name": "app",
            "full_name": "acme/app",
            "owner": {"login": "acme", "type": "Organization"},
            "private": True,
            "html_url": WEB,
            "clone_url": f"{WEB}.git",
            "default_branch": "main",
            "archived": False,
            "permissions": {"admin": False, "push": True, "pull": True},
            **{setting: True for setting, _ in MERGE_METHODS.values()},
        }
        self._pulls, self._faults, self._holds, self._runs, self._jobs = [], [], [], [], []
        self._lock = threading.RLock()
        self._socket, self._config = world.root / "github/api.sock", world.user / ".config/gh"

        for folder in (self.bare, self.checkout, self._config):
            folder.mkdir(parents=True, exist_ok=True)
        (self._config / "config.yml").write_text(GH_CONFIG.format(socket=self._socket))
        self.log_in()
        world.env["GH_NO_UPDATE_NOTIFIER"] = "1"
        with (world.user / ".gitconfig").open("a") as file:
            file.write(GIT_CONFIG.format(bare=self.bare, url=f"{WEB}.git"))
        self._git("init", "--bare", "--initial-branch=main")
        self.commit({"README.md": "# App\n", "src/app.txt": "one\n"}, message="Start")
        self.git("clone", f"{WEB}.git", ".")

        self._server = _Server(str(self._socket), _Handler)
        self._server.github = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        for hold in self._holds:
            hold.release(drop=True)
        self._server.shutdown()
        self._server.server_close()

    def log_in(self):
        (self._config / "hosts.yml").write_text(GH_HOSTS.format(token=self.token))

    def log_out(self):
        (self._config / "hosts.yml").unlink(missing_ok=True)

    def git(self, *args, cwd=None):
        """Run git as the user does, by default in the checkout."""
        done = _run(["git", *args], cwd or self.checkout, self.world.env)
        assert done.returncode == 0, f"{args}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def commit(self, files, branch="main", message="Change"):
        """A person's commit on the remote. None deletes a file. A new branch starts from main."""
        with self._lock, tempfile.TemporaryDirectory(dir=self.bare.parent) as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            parent = (old := self._tip(branch)) or self._tip("main")
            self._git("read-tree", parent or "--empty", env=index)
            for path, text in files.items():
                entry = f"0 {'0' * 40}"
                if text is not None:
                    mode = self._git("ls-files", "--stage", "--", path, env=index)[:6] or "100644"
                    entry = f"{mode} {self._git('hash-object', '-w', '--stdin', input=text)}"
                line = f"{entry}\t{path}\0"
                self._git("update-index", "-z", "--index-info", input=line, env=index)
            tree = self._git("write-tree", env=index)
            sha = self._git("commit-tree", tree, *(["-p", parent] if parent else []), "-m", message)
            self._git("update-ref", f"refs/heads/{branch}", sha, old or "")
            return sha

    def show(self, ref, path):
        """A file's text on the remote, or None."""
        done = self._try_git("cat-file", "blob", f"{ref}:{path}")
        return None if done.returncode else done.stdout

    def branches(self):
        return self._git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()

    @property
    def pulls(self):
        """Oldest first. These are the mock's own dicts, so a test may set `draft` in one."""
        with self._lock:
            for pull in self._pulls:
                if pull["state"] == "open":
                    self._follow(pull)
            return list(self._pulls)

    def propose(self, branch, files, **fields):
        """A person's pull request."""
        self.commit(files, branch)
        with self._lock:
            self._create_pull(
                SimpleNamespace(body={"title": branch, "head": branch, "base": "main"})
            )
            self._pulls[-1].update(fields)
            return self._pulls[-1]["number"]

    def close(self, number):
        with self._lock:
            self._pull(number).update(state="closed", closed_at=_stamp())

    def merge(self, number):
        """Squash as a person would, who may mark a draft ready and pass branch protection."""
        with self._lock:
            (pull := self._pull(number))["draft"] = False
            return self._merge(pull, {"merge_method": "squash"})

    def run_ci(self, command):
        """Make CI one check, "test", which runs this in an export of each commit, once."""

        @cache
        def ci(sha):
            with tempfile.TemporaryDirectory(dir=self.bare.parent) as folder:
                index = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder}
                self._git("read-tree", sha, env=index)
                self._git("checkout-index", "--all", "--prefix=app/", env=index)
                shell = ["sh", "-c", f"exec 2>&1\n{command}"]
                done = _run(shell, f"{folder}/app", self.world.env | {"CI": "true"})
            lines = [f"##[group]Run {command}", "##[endgroup]", *done.stdout.splitlines()]
            if done.returncode:
                lines.append(f"##[error]Process completed with exit code {done.returncode}.")
            log = "\n".join(f"{_stamp()[:-1]}.0000000Z {line}" for line in lines)
            return [check("test", "failure" if done.returncode else "success", f"\ufeff{log}\n")]

        self.ci = ci

    @property
    def offline(self):
        """While true, neither gh nor git gets through. This class's helpers still do."""
        return not self._socket.exists()

    @offline.setter
    def offline(self, offline):
        with self._lock:
            if offline == self.offline:
                return
            here, away = ("", ".offline") if offline else (".offline", "")
            shutil.move(f"{self._socket}{here}", f"{self._socket}{away}")
            sections = [f"url.{self.bare}{end}" for end in (here, away)]
            self.git("config", "--global", "--rename-section", *sections, cwd=self.world.user)

    def fail(
        self, method, path_regex, status, times=1, headers=None, message=None, after_effect=False
    ):
        """Answer with an error. With `after_effect` the write is done, and its receipt lost."""
        self._plan(method, path_regex, Refusal(status, message, headers), times, after_effect)

    def rate_limit(self, times, seconds):
        """Refuse the next requests, naming a reset that is `seconds` from now."""
        message = f"API rate limit exceeded for user ID {USER['id']}."
        self.fail(None, "^(?!/download/)", 403, times, _quota(5000, seconds), message)

    def hold(self, method, path_regex, after_effect=False):
        """Keep the next such request waiting. Once released it goes on, even if gh has died."""
        self._holds.append(hold := Hold())
        self._plan(method, path_regex, hold, 1, after_effect)
        return hold

    def _plan(self, method, regex, action, times, after):
        with self._lock:
            fields = {"method": method, "regex": regex, "times": times, "after": after}
            self._faults.append(SimpleNamespace(action=action, **fields))

    def answer(self, method, target, body, authorization, accept=""):
        """The reply to one request, or None to hang up."""
        url = urlsplit(target)
        path = unquote(url.path)
        call = SimpleNamespace(path=path, query=dict(parse_qsl(url.query)), body=body or {})
        call.accept = accept
        with self._lock:
            self.requests.append(Request(method, target, body))
            due = (each for each in self._faults if each.times and each.method in (None, method))
            if fault := next((each for each in due if re.search(each.regex, path)), None):
                fault.times -= 1
        if not fault:
            return self._serve(method, call, authorization)
        reply = fault.after and self._serve(method, call, authorization)
        if isinstance(fault.action, Refusal):
            return fault.action.reply
        fault.action.reached.set()
        fault.action.released.wait()  # without the lock, so that all else goes on
        return None if fault.action.dropped else reply or self._serve(method, call, authorization)

    def _serve(self, method, call, authorization):
        try:
            if not call.path.startswith("/download/") and authorization != self.token:
                raise Refusal(401, "Bad credentials" if authorization else None)
            if method != "GET" and call.path.startswith(REPO) and self.repository["archived"]:
                raise Refusal(403, "Repository was archived so is read-only.")
            for route, serve in self._ROUTES.items():
                if found := re.fullmatch(route, f"{method} {call.path}"):
                    with self._lock:
                        reply = serve(self, call, *found.groups())
                        reply = reply if isinstance(reply, Reply) else Reply(200, reply)
                        # A copy, because the state may change while the reply is held.
                        return reply._replace(payload=json.loads(json.dumps(reply.payload)))
            raise Refusal(404)
        except Refusal as refusal:
            return refusal.reply
        except Exception:  # a bug here or in a test's `ci` must not pass for an outage
            self.crashes.append(traceback.format_exc())
            return Refusal(500).reply

    def _try_git(self, *args, input="", env=None):
        """GitHub's own git, which the user's settings and stand-in programs do not touch."""
        own = {"PATH": SYSTEM_PATH, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(self.bare)}
        person = ["-c", "user.name=Someone", "-c", "user.email=someone@example.com"]
        return _run(["git", *person, *args], self.bare, own | (env or {}), input)

    def _git(self, *args, **options):
        done = self._try_git(*args, **options)
        assert done.returncode == 0, f"{args}: {done.stderr}"
        return done.stdout.strip()

    def _resolve(self, ref):
        done = self._try_git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return None if done.returncode else done.stdout.strip()

    def _tip(self, branch):
        return self._resolve(f"refs/heads/{branch}")

    def _pull(self, number):
        return _found(next((pull for pull in self.pulls if pull["number"] == int(number)), None))

    def _follow(self, pull):
        tips = {side: self._tip(pull[side]["ref"]) for side in ("head", "base")}
        if not all(tips.values()):  # GitHub closes a pull request whose branch is deleted
            pull.update(state="closed", closed_at=_stamp())
            return
        if tips["head"] != pull["head"]["sha"]:
            self._git("update-ref", f"refs/pull/{pull['number']}/head", tips["head"])
        for side, sha in tips.items():
            pull[side]["sha"] = sha

    def _merged_tree(self, pull):
        """None if the branches conflict."""
        done = self._try_git("merge-tree", "--write-tree", pull["base"]["sha"], pull["head"]["sha"])
        assert done.returncode in (0, 1), f"the mock needs git 2.38 or later: {done.stderr}"
        return None if done.returncode else done.stdout.strip()

    def _merge(self, pull, body):
        head, base, number = pull["head"]["sha"], pull["base"], pull["number"]
        if pull["state"] != "open" or not (tree := self._merged_tree(pull)):
            raise Refusal(405, "Pull Request is not mergeable")
        # A rebase is played as a squash: both leave the same files and no merge commit.
        second = ["-p", head] if body.get("merge_method", "merge") == "merge" else []
        title = body.get("commit_title") or f"{pull['title']} (#{number})"
        message = f"{title}\n\n{body.get('commit_message') or ''}".strip()
        sha = self._git("commit-tree", tree, "-p", base["sha"], *second, "-m", message)
        # A push does not take the lock, and must not be overwritten.
        if self._try_git("update-ref", f"refs/heads/{base['ref']}", sha, base["sha"]).returncode:
            raise Refusal(405, "Base branch was modified. Review and try the merge again.")
        pull.update(state="closed", merged=True, merge_commit_sha=sha, merged_by=USER)
        pull["merged_at"] = pull["closed_at"] = _stamp()
        self.merges.append((number, head))
        return sha

    def _list_pulls(self, call):
        state, head, base = (call.query.get(name, "") for name in ("state", "head", "base"))
        pulls = [
            {name: value for name, value in pull.items() if name not in ("merged", "merged_by")}
            for pull in self.pulls
            if (state or "open") in ("all", pull["state"])
            and (":" not in head or head == pull["head"]["label"])  # ignored without its owner
            and base in ("", pull["base"]["ref"])
        ]
        return _page(call, pulls if call.query.get("direction") == "asc" else pulls[::-1])

    def _get_pull(self, call, number):
        pull, mergeable, state = self._pull(number), None, "unknown"
        if call.accept.endswith(".diff"):
            return self._try_git("diff", f"{pull['base']['sha']}...{pull['head']['sha']}").stdout
        if pull["state"] == "open" and self.knows_mergeable:
            mergeable = bool(self._merged_tree(pull))
            checks = self.ci(pull["head"]["sha"])
            results = [each.get("conclusion") or each.get("state") for each in checks]
            states = {
                "dirty": not mergeable,
                "draft": pull["draft"],
                "blocked": self.blocks_merge,
                "unstable": any(result not in PASSING for result in results),
            }
            state = next((name for name, holds in states.items() if holds), "clean")
        return pull | {"mergeable": mergeable, "mergeable_state": state}

    def _check_branches(self, head, base, besides=None):
        for field, branch in (("base", base), ("head", head)):
            if not self._tip(branch):
                raise _invalid(field=field, code="invalid")
        for pull in self.pulls:
            same = (pull["head"]["ref"], pull["base"]["ref"]) == (head, base)
            if same and pull["state"] == "open" and pull is not besides:
                raise _invalid(message=f"A pull request already exists for acme:{head}.")
        if not self._git("rev-list", "-1", f"{self._tip(base)}..{self._tip(head)}"):
            raise _invalid(message=f"No commits between {base} and {head}")

    def _side(self, branch):
        return {"label": f"acme:{branch}", "ref": branch, "sha": None, "repo": self.repository}

    def _create_pull(self, call):
        for field in ("title", "head", "base"):
            if not call.body.get(field):
                raise _invalid(field=field, code="missing_field")
        _check_lengths(call.body)
        head, base = call.body["head"].removeprefix("acme:"), call.body["base"]
        self._check_branches(head, base)
        number = 1 + max((each["number"] for each in self._pulls + self.issues), default=0)
        pull = {
            "id": 1000 + number,
            "number": number,
            "url": f"{API}{REPO}/pulls/{number}",
            "html_url": f"{WEB}/pull/{number}",
            "state": "open",
            "title": call.body["title"],
            "body": call.body.get("body") or None,
            "draft": bool(call.body.get("draft")),
            "user": USER,
            "author_association": "MEMBER",
            "labels": [],
            "head": self._side(head),
            "base": self._side(base),
            "created_at": _stamp(),
            "merged": False,
            **dict.fromkeys(("closed_at", "merged_at", "merged_by", "merge_commit_sha")),
        }
        self._pulls.append(pull)
        self._follow(pull)
        return Reply(201, pull | {"mergeable": None, "mergeable_state": "unknown"})

    def _edit_pull(self, call, number):
        pull = self._pull(number)
        _check_lengths(call.body)
        state, base = call.body.get("state", pull["state"]), call.body.get("base")
        if state not in ("open", "closed") or (pull["merged"] and state == "open"):
            raise _invalid(field="state", code="invalid")
        if base or (state, pull["state"]) == ("open", "closed"):
            self._check_branches(pull["head"]["ref"], base or pull["base"]["ref"], besides=pull)
        if state != pull["state"]:
            pull.update(state=state, closed_at=_stamp() if state == "closed" else None)
        pull |= {"base": self._side(base)} if base else {}
        # Not `draft`, which only GraphQL can change.
        pull |= {name: call.body[name] for name in ("title", "body") if name in call.body}
        return self._get_pull(call, number)

    def _merge_pull(self, call, number):
        pull = self._pull(number)
        if not self.repository["permissions"]["push"]:
            raise Refusal(404)
        if (method := call.body.get("merge_method", "merge")) not in MERGE_METHODS:
            raise _invalid(field="merge_method", code="invalid")
        setting, name = MERGE_METHODS[method]
        if pull["state"] != "open":
            raise Refusal(405, "Pull Request is not mergeable")
        if call.body.get("sha", pull["head"]["sha"]) != pull["head"]["sha"]:
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        if pull["draft"]:
            raise Refusal(405, "Pull Request is still a draft")
        if not self.repository[setting]:
            raise Refusal(405, f"{name} are not allowed on this repository.")
        if self.blocks_merge:
            needed = "At least 1 approving review is required by reviewers with write access."
            raise Refusal(405, needed)
        sha = self._merge(pull, call.body)
        return {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}

    def _add_labels(self, call, number):
        issue = next((each for each in self.issues if each["number"] == int(number)), None)
        issue = issue or self._pull(number)
        added = call.body.get("labels") if isinstance(call.body, dict) else call.body
        if not added or not isinstance(added, list):
            raise _invalid(resource="Label", code="invalid")
        names = dict.fromkeys(_names([*issue.get("labels", []), *added]))
        issue["labels"] = [{"name": name, "color": "ededed"} for name in names]
        return issue["labels"]

    def _list_issues(self, call):
        """With the pull requests among them, as at GitHub."""
        wanted, listed = set(filter(None, call.query.get("labels", "").split(","))), []
        for each in [*self.issues, *(pull | {"pull_request": {}} for pull in self.pulls)]:
            issue = {"state": "open", "body": None, "author_association": "MEMBER"} | each
            names = _names(issue.get("labels", []))
            if wanted <= set(names) and call.query.get("state", "open") in ("all", issue["state"]):
                listed.append(issue | {"labels": [{"name": name} for name in names]})
        return _page(call, sorted(listed, key=lambda issue: -issue["number"]))

    def _comments_on(self, number):
        return [
            {"body": text, "user": USER, "html_url": f"{WEB}/issues/{number}#issuecomment-{n}"}
            for n, text in enumerate(self.comments.get(int(number), []), 1)
        ]

    def _add_comment(self, call, number):
        _check_lengths(call.body)
        self.comments.setdefault(int(number), []).append(call.body["body"])
        return Reply(201, self._comments_on(number)[-1])

    def _jobs_of(self, sha):
        """A commit's checks, in the part of their shape that a check run and a job share."""
        checks, jobs = [each for each in self.ci(sha) if "name" in each], []
        for each in checks:
            run = _id(self._runs, sha, FIRST_RUN)
            id = _id(self._jobs, (sha, each["name"]), FIRST_JOB)
            job = {"id": id, "name": each["name"], "head_sha": sha, "run_id": run}
            jobs.append(job | _progress(each["conclusion"]))
            jobs[-1]["html_url"] = f"{WEB}/actions/runs/{run}/job/{id}"
        return jobs

    def _check_runs(self, call, ref):
        if not (sha := self._resolve(ref)):
            raise Refusal(422, f"No commit found for SHA: {ref}")
        runs = [
            {name: value for name, value in job.items() if name != "run_id"}
            | {"app": {"id": 15368, "slug": "github-actions"}, "details_url": job["html_url"]}
            # Actions fills in none of these: what went wrong is only in the log.
            | {"output": {"title": None, "summary": None, "text": None, "annotations_count": 0}}
            for job in self._jobs_of(sha)
        ]
        return _page(call, runs, "check_runs")

    def _combined_status(self, call, ref):
        sha = _found(self._resolve(ref))
        latest = {each["context"]: each for each in self.ci(sha) if "context" in each}
        statuses = [each | {"target_url": f"https://ci.invalid/{sha}"} for each in latest.values()]
        states = {each["state"] for each in statuses}
        state = "success" if states == {"success"} else "pending"  # even with no statuses at all
        state = "failure" if states & {"error", "failure"} else state
        return _page(call, statuses, "statuses", state=state, sha=sha)

    def _list_runs(self, call):
        wanted, main = call.query, self.repository["default_branch"]
        commits = {}  # newest first; a commit counts for the first branch that has it
        for branch in sorted(self.branches(), key=lambda branch: branch != main):
            log = self._git("log", "--first-parent", "--format=%H %ct", f"refs/heads/{branch}")
            for sha, seconds in map(str.split, log.split("\n")):
                commits.setdefault(sha, (branch, int(seconds)))
        proposed, runs = {pull["head"]["ref"] for pull in self._pulls} - {main}, []
        newest_first = sorted(commits.items(), key=lambda commit: -commit[1][1])
        for sha, (branch, seconds) in reversed(newest_first):  # so that ids rise with time
            event = "pull_request" if branch in proposed else "push"
            facts = {"head_sha": sha, "branch": branch, "event": event}
            # Filter first, because `ci` may be slow.
            if any(wanted.get(name, value) != value for name, value in facts.items()):
                continue
            if not (results := [job["conclusion"] for job in self._jobs_of(sha)]):
                continue
            worst = next((result for result in results if result not in PASSING), "success")
            id = _id(self._runs, sha, FIRST_RUN)
            run = {"id": id, "name": "CI", "workflow_id": 1, "path": ".github/workflows/ci.yml"}
            run |= {"head_sha": sha, "head_branch": branch, "event": event, "run_attempt": 1}
            run |= {"html_url": f"{WEB}/actions/runs/{id}", "created_at": _stamp(seconds)}
            run |= _progress(None if None in results else worst)
            if wanted.get("status", run["status"]) in (run["status"], run["conclusion"]):
                runs.append(run)
            for path in self.broken_workflows:
                runs.append(run | {"name": path, "path": path} | _progress("failure"))
        return _page(call, runs[::-1], "workflow_runs")

    def _list_jobs(self, call, id):
        jobs = self._jobs_of(_keyed(self._runs, id, FIRST_RUN))
        return _page(call, [job | {"workflow_name": "CI"} for job in jobs], "jobs")

    def _download(self, call, id):
        sha, name = _keyed(self._jobs, id, FIRST_JOB)
        job = _found(next((each for each in self.ci(sha) if each.get("name") == name), None))
        _found(job["conclusion"])  # there is no log until the job ends
        return job["log"]

    def _job_log(self, call, id):
        self._download(call, id)
        return Reply(302, "", {"Location": f"{DOWNLOADS}/download/{id}"})

    def _graphql(self, call):
        """Only what `gh auth status` and `gh issue list` ask, known by the query's name."""
        query, given = call.body.get("query", ""), call.body.get("variables") or {}
        name = "".join(re.findall(r"\bquery (\w+)", query)[:1])
        if name == "UserCurrent":
            return {"data": {"viewer": {"login": USER["login"]}}}
        if name == "SearchType_enumValues":
            values = [{"name": name} for name in ("ISSUE", "ISSUE_ADVANCED")]
            return {"data": {"SearchType": {"enumValues": values}}}
        if name not in ("IssueList", "IssueSearch"):
            return {"errors": [{"message": f"The mock does not know the query {name!r}."}]}
        if (repo := f"{given['owner']}/{given['repo']}") != "acme/app":
            message = f"Could not resolve to a Repository with the name '{repo}'."
            errors = [{"type": "NOT_FOUND", "path": ["repository"], "message": message}]
            return {"data": {"repository": None}, "errors": errors}
        terms = [term.strip("()").partition(":") for term in shlex.split(given.get("query", ""))]
        labels = {value.lower() for key, _, value in terms if key == "label"}
        states = given.get("states") or [value.upper() for key, _, value in terms if key == "state"]
        nodes = []
        for issue in sorted(self.issues, key=lambda issue: -issue["number"]):
            names, state = _names(issue.get("labels", [])), issue.get("state", "open").upper()
            if labels <= {name.lower() for name in names} and state in (states or [state]):
                node = {"number": issue["number"], "title": issue["title"], "state": state}
                node |= {"body": issue.get("body") or "", "url": f"{WEB}/issues/{issue['number']}"}
                nodes.append(node | {"labels": {"nodes": [{"name": name} for name in names]}})
        start = int(given.get("after") or given.get("endCursor") or 0)
        end = start + min(given["limit"], 100)
        more = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
        page, repository = {"nodes": nodes[start:end], "pageInfo": more}, {"hasIssuesEnabled": True}
        if name == "IssueSearch":
            return {"data": {"repository": repository, "search": page | {"issueCount": len(nodes)}}}
        return {"data": {"repository": repository | {"issues": page | {"totalCount": len(nodes)}}}}

    _ROUTES = {
        "GET /": lambda self, call: {"current_user_url": f"{API}/user"},
        "GET /user": lambda self, call: USER,
        "POST /graphql": _graphql,
        r"GET /download/(\d+)": _download,
        f"GET {REPO}": lambda self, call: self.repository,
        f"GET {REPO}/pulls": _list_pulls,
        f"POST {REPO}/pulls": _create_pull,
        rf"GET {REPO}/pulls/(\d+)": _get_pull,
        rf"PATCH {REPO}/pulls/(\d+)": _edit_pull,
        rf"PUT {REPO}/pulls/(\d+)/merge": _merge_pull,
        f"GET {REPO}/issues": _list_issues,
        rf"GET {REPO}/issues/(\d+)/comments": lambda self, call, n: _page(
            call, self._comments_on(n)
        ),
        rf"POST {REPO}/issues/(\d+)/comments": _add_comment,
        rf"POST {REPO}/issues/(\d+)/labels": _add_labels,
        f"GET {REPO}/commits/(.+)/check-runs": _check_runs,
        f"GET {REPO}/commits/(.+)/status": _combined_status,
        f"GET {REPO}/actions/runs": _list_runs,
        rf"GET {REPO}/actions/runs/(\d+)/jobs": _list_jobs,
        rf"GET {REPO}/actions/jobs/(\d+)/logs": _job_log,
    }


class _Server(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128  # a Unix socket refuses at once when its queue is full

    def handle_error(self, request, client_address):
        """A gh that is ended in mid-request resets its connection."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.close_connection = True  # so that going offline also stops a gh between two pages
        token = self.headers.get("authorization", "").partition(" ")[2]
        accept = self.headers.get("accept", "")
        try:
            body = json.loads(self._read() or "null")
        except ValueError:
            return self._send(Refusal(400, "Problems parsing JSON").reply)
        reply = self.server.github.answer(self.command, self.path, body, token, accept)
        return reply and self._send(reply)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def _read(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        data = b""  # gh sends `--input -` in chunks
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return data

    def _send(self, reply):
        text, headers = reply.payload, {"Content-Type": "text/plain"}
        if not isinstance(text, str):
            text = json.dumps(text, separators=(",", ":"), ensure_ascii=False)
            headers = {"Content-Type": "application/json; charset=utf-8"}
            headers |= {"X-OAuth-Scopes": "gist, read:org, repo, workflow"} | _quota(1, 3600)
        data = text.encode(errors="surrogateescape")
        headers |= {"Content-Length": len(data), "Connection": "close"} | reply.headers
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in {name.lower(): value for name, value in headers.items()}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)


def _run(command, cwd, env, input=""):
    """Bytes pass unchanged, which they would not in text mode."""
    data = input.encode(errors="surrogateescape")
    done = subprocess.run(command, cwd=cwd, env=env, input=data, capture_output=True, timeout=120)
    done.stdout = done.stdout.decode(errors="surrogateescape")
    done.stderr = done.stderr.decode(errors="replace")
    return done


def _stamp(seconds=None):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _quota(used, seconds):
    quota = {"limit": 5000, "used": used, "remaining": 5000 - used, "resource": "core"}
    quota["reset"] = int(time.time() + seconds)
    return {f"x-ratelimit-{name}": value for name, value in quota.items()}


def _found(thing):
    if not thing:
        raise Refusal(404)
    return thing


def _invalid(**error):
    error = {"resource": "PullRequest", "code": "custom"} | error
    return Refusal(422, "Validation Failed", errors=[error])


def _check_lengths(body):
    for field, most in (("title", 256), ("body", 65536)):
        if len(body.get(field) or "") > most:
            message = f"{field} is too long (maximum is {most} characters)"
            raise _invalid(resource="Issue", field=field, message=message)


def _id(keys, key, first):
    """A lasting id for `key`."""
    if key not in keys:
        keys.append(key)
    return first + keys.index(key)


def _keyed(keys, id, first):
    return _found(dict(enumerate(keys, first)).get(int(id)))


def _names(labels):
    return [label if isinstance(label, str) else label["name"] for label in labels]


def _progress(conclusion):
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}


def _page(call, items, key=None, **more):
    """One page: an array, or with `key` an object that also has the total."""

    def number(name, default):
        text = call.query.get(name, "")
        return (text.isdecimal() and int(text)) or default

    size, page = min(number("per_page", 30), 100), number("page", 1)
    last = -(-len(items) // size)
    pages = {"next": page + 1, "last": last} if page < last else {}
    pages |= {"prev": page - 1, "first": 1} if page > 1 else {}
    links = ", ".join(
        f'<{API}{call.path}?{urlencode(call.query | {"page": to})}>; rel="{name}"'
        for name, to in pages.items()
    )
    part = items[(page - 1) * size : page * size]
    payload = {**more, "total_count": len(items), key: part} if key else part
    return Reply(200, payload, {"Link": links} if links else {})
