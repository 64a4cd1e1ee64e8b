"""The files beside the log that make a kept simulation a home like any other."""

import os
from collections.abc import Iterable

import msgspec

from fsmcron.base.home import Home, private
from fsmcron.core.inputs import Define
from fsmcron.flow.config import Config
from fsmcron.simulator.fake_keeper import FakeProcess


def save_files(home: Home, config: Config, files: Iterable[Define]) -> None:
    """The settings and flows as they were at the end, without secrets, as the log has them."""
    documents = {f"{home.flows}/{each.flow}.json": each.spec for each in files if each.spec}
    for path, document in {home.config: config, **documents}.items():
        _write(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def save_output(home: Home, process: FakeProcess) -> None:
    lines = (process.script.output or "").splitlines() + process.script.stderr.splitlines()
    if process.step and process.step.kind == "run" and (lines or process.step.agent):
        folder = home.run_folder(process.id.partition(".")[0])
        os.makedirs(folder, 0o700, exist_ok=True)
        _write(f"{folder}/output", "".join(f"{line}\n" for line in lines).encode())


def _write(path: str, data: bytes) -> None:
    with open(path, "wb", opener=private) as file:
        file.write(data)
