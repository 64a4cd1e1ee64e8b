"""Push a run's commit to its one branch, keep one pull request for that, and merge it."""

from urllib.parse import quote

from msgspec.structs import replace

from fsmcron.base.errors import UserError
from fsmcron.base.git import is_ancestor
from fsmcron.core.values import PullRequestStatus
from fsmcron.runner.delivery import remote
from fsmcron.runner.delivery.description import describe, with_update
from fsmcron.runner.delivery.github import Json, Refused, pull_path, repository_of, status_of
from fsmcron.runner.delivery.limits import touched_paths
from fsmcron.runner.delivery.remote import TryLater
from fsmcron.runner.own_task import OwnTask
from fsmcron.runner.worktree_files import Files
from fsmcron.runner.worktree_record import changing_notes, read_notes, worktree_at


class Branch:
    """The run's branch on the remote, and the `commit` that should be at its head."""

    def __init__(self, task: OwnTask) -> None:
        self.tree, self.commit = worktree_at(task.worktree), task.delivery.change.id
        if not (self.tree.remote and self.tree.target):
            raise UserError(
                "its worktree did not start from a remote's branch, so it cannot be pushed"
            )
        self.remote, self.github = self.tree.remote, repository_of(self.tree.remote)
        self._url = task.delivery.pull_request and task.delivery.pull_request.url

    def pull(self) -> Json | None:
        """The log knows of none if the receipt was lost. An older run may have had this name."""
        if self._url:
            known: Json = self.github.call("GET", pull_path(self._url))
            return known
        head = quote(f"{self.github.name.partition('/')[0]}:{self.tree.branch}", safe="")
        pulls = self.github.pages(f"/pulls?state=all&head={head}")
        ours = (self.commit, *read_notes(self.tree).pushed)
        return next(
            (it for it in pulls if it["state"] == "open" or it["head"]["sha"] in ours), None
        )

    def status(self, pull: Json) -> PullRequestStatus:
        """GitHub's head lags a push, so where it is not ours, git is asked whose it is."""
        status = status_of(pull)
        if status.state == "merged" and status.head != self.commit:
            pushed = read_notes(self.tree).pushed
            if self.commit not in pushed or status.head in pushed:
                raise UserError(
                    f"{status.url} was merged without the run's last change, "
                    f"which is kept on the branch {self.tree.branch}"
                )
        if status.state != "open" or status.head == self.commit:
            return status
        if (head := remote.head_of(self.remote, self.tree.branch)) in (None, self.commit):
            raise TryLater(f"{status.url} does not show the pushed commit yet")
        remote.fetch_theirs(self.tree)
        return replace(status, head=head)

    def conflict(self, status: PullRequestStatus) -> UserError:
        remedy = f"git pull --no-rebase {self.remote} {self.tree.target} in {self.tree.path}"
        return UserError(
            f"{status.url} conflicts with {self.tree.target}; resolve that on GitHub, "
            f"or run {remedy} and commit the result"
        )

    def check_base(self) -> None:
        """Commits that were taken off the target would come back with it, unseen by any limit."""
        tree = self.tree
        if not is_ancestor(tree.repository, tree.base, remote.fetch_target(tree)):
            if not remote.head_of(self.remote, tree.branch):
                with changing_notes(tree) as notes:
                    notes.unsent.append(self.commit)
            remedy = f"git rebase --onto {self.remote}/{tree.target} {tree.base[:12]}"
            raise UserError(
                f"{tree.target} has been rewritten, and no longer has the commit that the run "
                f"started from; run {remedy} in {tree.path}"
            )

    def push(self) -> None:
        self.check_base()
        filters = Files(self.tree).filters_of(list(touched_paths(self.tree, self.commit)))
        if "lfs" in filters.values():  # its hook would do this, and hooks are off
            remote.transfer("lfs", "push", self.remote, self.commit)
        remote.push(self.remote, self.commit, self.tree.branch)


def push(task: OwnTask) -> PullRequestStatus:
    """If the head that it returns is another commit, someone else has pushed, and nothing is."""
    branch, options = Branch(task), task.flow.pull_request
    assert options is not None
    tree, github, pull = branch.tree, branch.github, branch.pull()
    if pull and pull["state"] != "open":
        return branch.status(pull)
    head = remote.head_of(branch.remote, tree.branch)
    if head and not is_ancestor(tree.repository, head, branch.commit):
        remote.fetch_theirs(tree)
        return PullRequestStatus(pull["html_url"] if pull else "", head=head)
    if head != branch.commit:
        branch.push()
    with changing_notes(tree) as notes:
        notes.pushed = list(dict.fromkeys([*notes.pushed, branch.commit]))
    title, body = describe(task)
    if not pull:
        pull = _open(branch, {"title": title, "body": body, "draft": options.draft})
    elif (updated := with_update(pull["body"] or "", body)) != pull["body"]:
        pull = github.call("PATCH", f"/pulls/{pull['number']}", {"body": updated})
    assert pull is not None
    if pull["state"] != "open":  # a person was quicker than the push
        return branch.status(pull)
    with changing_notes(tree) as notes:
        notes.proposed = list(notes.pushed)
    if options.labels and not task.delivery.pull_request:
        github.call("POST", f"/issues/{pull['number']}/labels", {"labels": options.labels})
    return PullRequestStatus(pull["html_url"], head=branch.commit)


def merge(task: OwnTask) -> PullRequestStatus:
    branch = Branch(task)
    pull = branch.pull()
    assert pull is not None
    if (status := branch.status(pull)).state != "open" or status.head != branch.commit:
        return status
    branch.check_base()
    request = {"merge_method": "squash", "sha": branch.commit}  # GitHub refuses any other head
    try:
        branch.github.call("PUT", f"/pulls/{pull['number']}/merge", request)
    except Refused as refusal:
        if refusal.status == 409 or "was modified" in str(refusal) or "in progress" in str(refusal):
            raise TryLater(str(refusal)) from None
        if pull.get("mergeable") is False:
            raise branch.conflict(status) from None
        raise UserError(f"{status.url} cannot be merged: {refusal}") from None
    return replace(status, state="merged")


def _open(branch: Branch, fields: Json) -> Json:
    try:
        ends = {"head": branch.tree.branch, "base": branch.tree.target}
        pull: Json = branch.github.call("POST", "/pulls", fields | ends)
    except Refused as refusal:
        if "already exists" in str(refusal):  # an earlier try's, which the list does not show yet
            raise TryLater(str(refusal)) from None
        raise
    return pull
