"""Fit a recipe's text to a project. It is edited as text, so that its comments stay."""

import json
import os
import re
from contextlib import chdir
from typing import Any

from fsmcron.base.errors import UserError
from fsmcron.base.git import git
from fsmcron.ops.recipes.catalog import Recipe
from fsmcron.ops.recipes.toolchain import CRATES, Toolchain, toolchain_of
from fsmcron.runner.delivery.github import GITHUB, Repository, addresses_of, repository_of
from fsmcron.runner.worktree_base import remote_of

# What the recipes say as they are shipped.
INSTALL, TEST, REGISTRY = "setup: make deps\n", "command: make test\n", "[registry.npmjs.org]"
# A path or several words, which YAML can take for nothing but text.
PLAIN = re.compile(r"(?:[~/]|\.?[a-z]+[ /])[\w ./&=~-]*\w")


class Fitting:
    """`missing` says what the project lacks. `chosen` has the fields that the person gave."""

    def __init__(self, recipe: Recipe, id: str, chosen: dict[str, Any]) -> None:
        self._recipe = recipe
        _, self._fields, self._prompt = recipe.path.read_text(encoding="utf-8").split("---\n", 2)
        self.missing: list[str] = []
        self.remote: str | None = None
        self.repository: Repository | None = None
        context = dict(chosen["context"])
        directory = context.pop("working_directory")
        if "verify" in chosen and TEST not in self._fields:
            raise UserError(f"{recipe.name} changes no code, so it takes no --verify")
        self._replace(f"$FSMCRON_FLOW_DIR/{recipe.folder}/", f"$FSMCRON_FLOW_DIR/{id}/")
        if recipe.needs == "Slack":
            self._set("context", "working_directory", id)
            self._replace(f"/{recipe.name}.env", f"/{id}.env")
        else:
            self._fit_repository(directory, chosen.get("verify"))
        if "name" in chosen:
            self._fields = f"name: {_yaml(chosen['name'])}\n" + self._fields.partition("\n")[2]
        if "schedule" in chosen:
            self._fields = re.sub(r"(?<=\nschedule:\n)(  .*\n)+", "", self._fields)
        for section, values in (chosen | {"context": context}).items():
            for name, value in values.items() if isinstance(values, dict) else ():
                self._set(section, name, value)

    @property
    def text(self) -> str:
        return f"---\n{self._fields}---\n{self._prompt}"

    def _fit_repository(self, directory: str, test: str | None) -> None:
        if not os.path.isdir(directory):
            raise UserError(f"there is no directory {directory}")
        try:
            top = git(directory, "rev-parse", "--show-toplevel")
        except UserError as error:
            self.missing.append(f"{directory} must be in a git repository ({error})")
        else:
            # A folder with a project of its own, as in a monorepo, is meant. Any other is not.
            directory = top if toolchain_of(directory) == Toolchain() else directory
            self._fit_remote(directory)
        self._set("context", "working_directory", directory)
        self._fit_commands(toolchain_of(directory), test)

    def _fit_remote(self, directory: str) -> None:
        if not (remote := remote_of(directory, None)):
            self.missing.append(f"{directory} has no remote; run git remote add origin URL")
            return
        self.remote = remote
        self._replace(" origin HEAD", f" {remote} HEAD")
        if self._recipe.needs != "GitHub":
            return
        try:
            with chdir(directory):
                self.repository = host, name, _ = repository_of(remote)
                address = addresses_of(remote)[0]
        except UserError as error:
            self.missing.append(str(error))
            return
        # The scripts give gh the address of origin, which is no use if it is an alias or a mirror.
        is_plain = re.fullmatch(rf"(https://|git@)github\.com[/:]{name}(\.git)?", address)
        if remote != "origin" or not is_plain:
            variables = {"GH_REPO": name} | ({} if host == GITHUB else {"GH_HOST": host})
            self._set("context", "env", variables)

    def _fit_commands(self, toolchain: Toolchain, test: str | None) -> None:
        self._replace(INSTALL, f"setup: {_yaml(toolchain.install)}\n" if toolchain.install else "")
        # With no network, a check has only the user's own crates, and not the newer ones.
        if REGISTRY in self._fields and toolchain.registry == CRATES:
            self._replace(TEST, f"{TEST}    network: true\n")
            toolchain = toolchain._replace(test=(toolchain.test or "").removesuffix(" --offline"))
        if test := test or toolchain.test:
            self._replace(TEST, f"command: {_yaml(test)}\n")
        elif TEST in self._fields:
            self.missing.append('no test command was found; put yours in place of "make test"')
        if REGISTRY in self._fields:
            self._replace(REGISTRY, f"[{', '.join(toolchain.registry)}]")
            if not toolchain.registry:
                self.missing.append("no registry is known; put its hosts in safety.sandbox.network")

    def _replace(self, old: str, new: str) -> None:
        self._fields = self._fields.replace(old, new)

    def _set(self, section: str, name: str, value: object) -> None:
        """In place of the section's line of that name, or else at the section's end."""
        found = re.search(
            rf"(?m)^{section}:\n((?:  (?!{name}:).*\n)*)(  {name}:.*\n)?", self._fields
        )
        assert found
        line = f"  {name}: {_yaml(value)}\n"
        self._fields = self._fields[: found.end(1)] + line + self._fields[found.end() :]


def _yaml(value: object) -> str:
    if isinstance(value, str) and PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)
