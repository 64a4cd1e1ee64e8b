"""A tier, as Gemini's policy files. Its approval modes do not confine a run."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from fsmcron.agents.gemini import LOGIN_FILES
from fsmcron.agents.records import MISSHAPEN, Record
from fsmcron.agents.task import AgentTask

EDITS = ["write_file", "replace"]
SHELL = "run_shell_command"
# Leaving plan mode is approved with nobody asked, and lifts every other limit.
PLANNING = ["enter_plan_mode", "exit_plan_mode"]
# Gemini refuses a pattern that repeats a group, so git's options are spelt out, up to three.
GIT_OPTION = r"(-[Cc] \S+|--\S+) "


def limits_file(task: AgentTask, user_folder: Path) -> str:
    return _policy(chain(_limits(task), _login_limits(user_folder)))


def grants_file() -> str:
    return _policy(_grants())


def _limits(task: AgentTask) -> Iterator[Record]:
    """These outrank every rule of the user's. Gemini puts a NUL before each top-level argument."""
    path, state = r'\x00"file_path":"', _quoted(task.state_folder)
    yield _rule(PLANNING, "deny", 999)
    yield _rule(EDITS, "allow", 998, argsPattern=f'{path}{_quoted(task.cursor_file)}"')
    if task.flow.safety.tier == "standard":
        run = _quoted("/".join(Path(task.folder).parts[-2:]))
        yield _rule(EDITS, "deny", 997, argsPattern=f'{path}[^"]*{run}/')
        may_push = any(each.startswith("git") for each in task.flow.safety.grants.outside)
        for options in range(0 if may_push else 4):
            push = rf"[^\x00]*\bgit {GIT_OPTION * options}push\b"
            yield _rule(SHELL, "deny", 999, commandRegex=push)
        return
    yield _rule(EDITS, "deny", 999, argsPattern=rf"{path}[^\x00]*\.\./")
    yield _rule(EDITS, "allow", 998, argsPattern=f"{path}{state}/")
    yield _rule(SHELL, "allow", 998, commandPrefix="fsmcron wakeup")
    yield _rule([*EDITS, SHELL, "save_memory", "web_fetch"], "deny", 997)
    yield _rule("*", "deny", 997, mcpName="*")


def _login_limits(user_folder: Path) -> Iterator[Record]:
    """Gemini reads its own login, so no sandbox can hide that from its file tools."""
    names = "|".join(map(_quoted, LOGIN_FILES))
    yield _rule(["read_file", "read_many_files"], "deny", 999, argsPattern=rf"\.gemini/({names})")
    if any(map(user_folder.resolve().is_relative_to, _workspace(user_folder))):
        yield _rule(["grep_search", "read_many_files"], "deny", 999)


def _workspace(user_folder: Path) -> Iterator[Path]:
    yield Path.cwd()
    for folder in (user_folder, Path(".gemini")):
        with suppress(OSError, *MISSHAPEN):
            more = json.loads((folder / "settings.json").read_bytes())["context"]
            yield from (Path(each).expanduser().resolve() for each in more["includeDirectories"])


def _grants() -> Iterator[Record]:
    """Every rule of the user's outranks these."""
    yield _rule(SHELL, "allow", 0, allowRedirection=True)
    yield _rule("*", "allow", 0, mcpName="*")


def _rule(tools: str | list[str], decision: str, priority: int, **more: object) -> Record:
    return {"toolName": tools, "decision": decision, "priority": priority, **more}


def _policy(rules: Iterator[Record]) -> str:
    return "".join(
        "[[rule]]\n"
        + "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in rule.items()
        )
        for rule in rules
    )


def _quoted(path: str) -> str:
    """A pattern for a path as JSON spells it."""
    return re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", json.dumps(path, ensure_ascii=False)[1:-1])
