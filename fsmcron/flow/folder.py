"""The flows folder as a whole: which file owns each id, and what is wrong between files."""

import os
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import is_flow_file, is_markdown
from fsmcron.base.threads import ask, ask_each
from fsmcron.flow.copies import unless_copy
from fsmcron.flow.load import FlowFile, load_flow, only_flows, problem_of, stem
from fsmcron.flow.markdown import near_miss
from fsmcron.flow.validation import AgentCheck, after_cycles

Stamp = tuple[int, int, int, int]
CANNOT_OPEN = "cannot read it"


class Folder:
    """Reads only the files that have changed since the last scan."""

    def __init__(self, path: str, check_agent: AgentCheck) -> None:
        self._path, self._check_agent = path, check_agent
        self._files: dict[str, tuple[Stamp, FlowFile]] = {}
        self._links: set[str] = set()
        self.real_path = path
        self.others: list[FlowFile] = []  # Markdown that is no flow now, but an edit from being one
        self.has_unread = False  # whether a file may do better next time, with no edit

    def scan(self, were_flows: Container[str] = (), *, must_exist: bool = False) -> list[FlowFile]:
        """Raises UserError if the folder as a whole cannot be read. A file's faults are its own.

        Of the names that `were_flows`, one that an edit has left just short of a flow is broken.
        """
        try:
            real_path, is_link = ask(_list, self._path)
        except OSError as error:
            if os.path.islink(self._path):
                target = os.readlink(self._path)
                cause = f"it links to {target}: {error.strerror}"
            elif isinstance(error, FileNotFoundError) and not must_exist:
                return []
            else:
                cause = str(error.strerror)
            raise UserError(f"{self._path} cannot be read: {cause}") from None
        if len(is_link) > limits.FLOWS:
            raise UserError(f"{self._path} holds more than the limit of {limits.FLOWS} flows")
        known = self._files if real_path == self.real_path else {}
        self._files = {path: known[path] for path in is_link if path in known}
        self.real_path, self._links = real_path, set(filter(is_link.get, is_link))
        self.has_unread = False
        found = ask_each(self._read, sorted(is_link))
        self.has_unread |= any(isinstance(file, Exception) for file in found.values())
        files = {
            path: self._unreadable(path, file) if isinstance(file, Exception) else file
            for path, file in found.items()
        }
        flows = {file.path: file for file in only_flows(files.values())}
        for path, file in files.items():
            if file.is_other and os.path.basename(path) in were_flows and _is_near_miss(path):
                flows[path] = file
        self.others = [file for path, file in files.items() if path not in flows]
        return [unless_copy(file, flows) for file in flows.values()]

    def _read(self, path: str) -> FlowFile:
        try:
            status = os.stat(path)
            stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        except OSError:
            stamp = None
        known = self._files.pop(path, None)
        if known and known[0] == stamp:
            file = known[1]
        else:
            real_path = None if path in self._links else self._place_of(path)
            try:
                file = load_flow(path, self._check_agent, real_path)
            except Exception as error:
                file = self._unreadable(path, error)
            file.modified_ns = stamp[0] if stamp else 0
            file.is_hard_linked = bool(stamp) and status.st_nlink > 1
        # That a file could not be opened may be the machine's fault, and is not remembered.
        if stamp and file.problems and file.problems[0].startswith(CANNOT_OPEN):
            self.has_unread = True
        elif stamp:
            self._files[path] = stamp, file
        return file

    def _unreadable(self, path: str, error: Exception) -> FlowFile:
        return FlowFile(path, problems=[problem_of(error)], real_path=self._place_of(path))

    def _place_of(self, path: str) -> str:
        return f"{self.real_path}/{path.rpartition('/')[2]}"


def _is_near_miss(path: str) -> bool:
    with suppress(UserError):  # it has just gone
        return near_miss(path) is not None
    return False


def _list(folder: str) -> tuple[str, dict[str, bool]]:
    """Where it really is, and each flow file's path, with whether that is a link."""
    with os.scandir(folder) as entries:
        is_link = {entry.path: entry.is_symlink() for entry in entries if is_flow_file(entry.name)}
    if is_link:
        os.stat(f"{folder}/.")  # one that can be listed may still not be entered
    return os.path.realpath(folder), is_link


def assign_ids(
    files: Iterable[FlowFile], owners: Mapping[str, str]
) -> dict[str, tuple[FlowFile, list[str]]]:
    """Each id with its file and its problems. `owners` maps file names to the ids that they had.

    A file that cannot be read keeps its id. A copy that repeats an id leaves the original alone.
    """

    def claim(file: FlowFile) -> tuple[bool, bool, bool]:
        id, name = wanted(file), os.path.basename(file.path)
        return owners.get(name) != id, stem(name) != id, is_markdown(name)

    def wanted(file: FlowFile) -> str:
        return file.id or owners.get(os.path.basename(file.path)) or _as_id(stem(file.path))

    assigned: dict[str, tuple[FlowFile, list[str]]] = {}
    duplicates = []
    for file in files:
        id = wanted(file)
        if id not in assigned:
            assigned[id] = file, file.problems
        else:
            winner, loser = sorted((assigned[id][0], file), key=claim)
            assigned[id] = winner, winner.problems
            duplicates.append((id, loser))
    for id, file in duplicates:
        owner = os.path.basename(assigned[id][0].path)
        label = _as_id(stem(file.path))
        while label in assigned:
            label += "_"
        problem = f"id: {id} is a duplicate of the id in {owner}; give each flow its own"
        assigned[label] = FlowFile(file.path, real_path=file.real_path), [problem, *file.problems]
    flows = {id: file.flow for id, (file, _) in assigned.items() if file.flow}
    for id, problem in after_cycles(flows).items():
        assigned[id] = assigned[id][0], [problem]
    return assigned


def _as_id(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text) or "_"
