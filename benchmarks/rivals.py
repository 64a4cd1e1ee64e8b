"""Install the rivals into .tools/rivals, by package name. It needs npm and micromamba."""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / ".tools" / "rivals"
VERSIONS = {"Dagu": "1.30.2", "pueue": "4.0.3", "Temporal CLI": "1.7.0", "eventsourcing": "9.5.6"}
PYTHON = FOLDER / "venv" / "bin" / "python"
DAGU = FOLDER / "npm" / "node_modules" / "@dagu-org" / "dagu-linux-x64" / "bin" / "dagu"
STAND_INS = FOLDER / "stand-ins"
PATH = f"{STAND_INS}:{DAGU.parent}:{FOLDER}/conda/bin"


def install():
    STAND_INS.mkdir(parents=True, exist_ok=True)
    (inhibit := STAND_INS / "systemd-inhibit").write_text("#!/bin/sh\nexec cat\n")
    inhibit.chmod(0o755)
    os.environ["PATH"] = f"{STAND_INS}:{os.environ['PATH']}"
    if (FOLDER / "installed").exists():
        return
    (FOLDER / "home").mkdir(parents=True, exist_ok=True)
    dagu = f"@dagu-org/dagu-linux-x64@{VERSIONS['Dagu']}"
    run("npm", "install", "--silent", "--ignore-scripts", "--prefix", FOLDER / "npm", dagu)
    DAGU.chmod(0o755)
    programs = [f"pueue={VERSIONS['pueue']}", f"temporalio-cli={VERSIONS['Temporal CLI']}"]
    aside = {"HOME": str(FOLDER / "home"), "MAMBA_ROOT_PREFIX": str(FOLDER / "mamba")}
    run(
        "micromamba",
        "create",
        "-qy",
        "-p",
        FOLDER / "conda",
        "-c",
        "conda-forge",
        *programs,
        **aside,
    )
    run(sys.executable, "-m", "venv", FOLDER / "venv")
    libraries = [f"eventsourcing=={VERSIONS['eventsourcing']}", "temporalio==1.38.0"]
    run(PYTHON, "-m", "pip", "-qq", "install", *libraries)
    (FOLDER / "installed").touch()


def run(*command, **environment):
    subprocess.run(command, check=True, env=os.environ | environment)
