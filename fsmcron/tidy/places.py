"""Where worktrees are: outside runs/, which is pruned."""

from fsmcron.home import Home


def worktrees_folder(home: Home) -> str:
    return f"{home.path}/worktrees"


def worktree_path(home: Home, flow: str, run: str) -> str:
    return f"{worktrees_folder(home)}/{flow}-{run}"
