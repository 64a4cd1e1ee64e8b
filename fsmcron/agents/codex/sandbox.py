"""A policy, as the settings of Codex's own sandbox.

Inside a folder that it hides, Codex can open a path for writing, but not for reading alone.
"""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fsmcron.agents.refusal import Refusal
from fsmcron.agents.run import Run
from fsmcron.agents.run_files import DIFF_FILE
from fsmcron.agents.task import AgentTask
from fsmcron.sandbox.denials import how_to_grant
from fsmcron.sandbox.policy import SHELL_FOLDER, Access, Policy, ancestry, real_path

ACCESS = {"write": "write", "read": "read", "none": "deny"}


def settings(task: AgentTask, policy: Policy) -> dict[str, str]:
    paths = _hiding_siblings(policy, real_path(task.run_folder))
    for path in filter(os.path.isfile, policy.having("write")):
        if policy.access_to(folder := os.path.dirname(path)) != "write":
            raise Refusal(
                "incompatible",
                f"codex can open only whole folders; {how_to_grant('write', folder)}",
            )
        del paths[path]
    access = {":root": "read"} | {path: ACCESS[its] for path, its in paths.items()}
    # A profile of the same name in the user's or the project's settings would be merged with it.
    profile = os.path.basename(policy.variables["TMPDIR"])
    # With no network at all, a test can start no server, and Node no child.
    has_proxy = task.flow.is_sandboxed
    found = {
        "default_permissions": toml(profile),
        f"permissions.{profile}.filesystem": _table(access),
        f"permissions.{profile}.network.enabled": "true" if has_proxy else "false",
        "shell_environment_policy.exclude": json.dumps(policy.withheld),
        "features.shell_snapshot": "false",  # which would bring every variable back
    }
    variables = policy.variables | {name: link for name, _, link in _inputs(task) if name}
    # At its top level, and with a socket for its input, bash would read ~/.bashrc for BASH_ENV.
    variables["SHLVL"] = "2"
    found |= {f"shell_environment_policy.set.{k}": toml(v) for k, v in variables.items()}
    if has_proxy:
        hosts = [re.sub(r":\d+$", "", host) for host in policy.hosts]
        found["features.network_proxy"] = "true"  # without it, every host would be open
        found[f"permissions.{profile}.network.domains"] = _table(dict.fromkeys(hosts, "allow"))
    return found


def link_inputs(run: Run, prompt: str) -> str:
    """Put the run's inputs where Codex can read them, and return the prompt with those paths."""
    for _, path, link in _inputs(run.task):
        Path(link).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            os.link(path, link)
        run.cleanup.callback(Path(link).unlink, missing_ok=True)
        prompt = prompt.replace(path, link)
    return prompt


def toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _inputs(task: AgentTask) -> list[tuple[str, str, str]]:
    """Each one's variable, if it has one, and its path and link."""
    paths = {"FSMCRON_PAYLOAD": task.payload_file, "FSMCRON_GATE_OUTPUT": task.gate_output_file}
    if "FSMCRON_ITEM" in os.environ:
        paths["FSMCRON_ITEM"] = task.item_file
    if task.round:
        paths["FSMCRON_FEEDBACK"] = task.round.file
    if task.review:
        paths[""] = f"{task.run_folder}/{DIFF_FILE}"
    folder = f"{task.folder}/{SHELL_FOLDER}"
    return [(name, path, f"{folder}/{os.path.basename(path)}") for name, path in paths.items()]


def _hiding_siblings(policy: Policy, run_folder: str) -> dict[str, Access]:
    """To reveal a path, hide what is beside it. The run's folder has too many siblings for that."""
    paths = {path: its for path, its in policy.paths.items() if path != run_folder}
    for shown in set(policy.revealed) - {run_folder}:
        if paths[shown] == "read" or policy.hidden_under(shown):
            for folder in reversed(ancestry(shown)[1:]):
                if paths.get(folder) == "none":
                    for name in os.listdir(folder):
                        paths.setdefault(f"{folder}/{name}", "none")
                    paths[folder] = "read"
    return paths


def _table(entries: Mapping[str, str]) -> str:
    return "{" + ",".join(f"{toml(key)}={toml(value)}" for key, value in entries.items()) + "}"
