"""The flows folder as a whole: which file owns each id, and what is wrong between files."""

import os
import re
from collections.abc import Iterable, Mapping

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.base.home import is_flow_file
from fsmcron.flow.load import FlowFile, load_flow, stem
from fsmcron.flow.validation import AgentCheck, after_cycles

Stamp = tuple[int, int, int, int]


class Folder:
    """Reads only the files that have changed since the last scan."""

    def __init__(self, path: str, check_agent: AgentCheck) -> None:
        self._path, self._check_agent = path, check_agent
        self._files: dict[str, tuple[Stamp | None, FlowFile]] = {}

    def scan(self) -> list[FlowFile]:
        try:
            entries = [entry for entry in os.scandir(self._path) if is_flow_file(entry.name)]
        except FileNotFoundError:
            entries = []
        if len(entries) > limits.FLOWS:
            raise UserError(f"{self._path} holds more than the limit of {limits.FLOWS} flows")
        real_folder = os.path.realpath(self._path)
        self._files = {entry.name: self._read(entry, real_folder) for entry in entries}
        return [self._files[name][1] for name in sorted(self._files)]

    def _read(self, entry: os.DirEntry[str], real_folder: str) -> tuple[Stamp | None, FlowFile]:
        try:
            status = entry.stat()
            stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        except OSError:
            stamp = None
        known = self._files.get(entry.name)
        if stamp and known and known[0] == stamp:
            return known
        real_path = None if entry.is_symlink() else f"{real_folder}/{entry.name}"
        file = load_flow(entry.path, self._check_agent, real_path)
        file.modified_ns = stamp[0] if stamp else 0
        return stamp, file


def assign_ids(
    files: Iterable[FlowFile], owners: Mapping[str, str]
) -> dict[str, tuple[FlowFile, list[str]]]:
    """Each id with its file and its problems. `owners` maps file names to the ids that they had.

    A file that cannot be read keeps its id. A copy that repeats an id leaves the original alone.
    """

    def claim(file: FlowFile) -> tuple[bool, bool]:
        id = wanted(file)
        return owners.get(os.path.basename(file.path)) != id, stem(file.path) != id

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
