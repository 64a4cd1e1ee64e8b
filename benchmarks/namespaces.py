"""Run a measure in network, mount and PID namespaces of its own.

It has only loopback and a scratch home. So every process in sight is its own, and all of them end
with it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import rivals

ROOT = Path(__file__).resolve().parent.parent


def isolated(module, *arguments):
    """The JSON that the module prints."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=rivals.FOLDER) as work:
        environment = {
            "PATH": f"{rivals.PATH}:/usr/bin:/bin:/usr/sbin:/sbin",
            "PYTHONPATH": str(ROOT),
            "HOME": work,
            "XDG_RUNTIME_DIR": work,
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
            "USER": "bench",
        }
        # Dagu keeps its sockets in /tmp, whatever TMPDIR says.
        scratch_tmp = "" if ROOT.is_relative_to("/tmp") else "mkdir tmp && mount --bind tmp /tmp &&"
        setup = f'ip link set lo up && {scratch_tmp} "$@"; exit'
        spaces = ["--map-root-user", "--net", "--mount", "--pid", "--fork", "--mount-proc"]
        command = [sys.executable, "-m", module, *map(str, arguments)]
        done = subprocess.run(
            ["unshare", *spaces, "--kill-child", "bash", "-c", setup, "init", *command],
            cwd=work,
            env=environment,
            stdout=subprocess.PIPE,
            check=True,
        )
    return json.loads(done.stdout)
