"""A stand-in for systemctl and launchctl: it notes each call, and starts what the file says."""

import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

USER = Path.home()


def launch(argv, variables):
    quiet = subprocess.DEVNULL
    env = {"HOME": str(USER), "STARTED_BY": "manager", **variables}
    subprocess.Popen(argv, env=env, stdout=quiet, stderr=quiet, start_new_session=True)
    (USER / "active").touch()


def main(words):
    with open(USER / "calls", "a") as calls:
        print(*words, file=calls)
    verb = words[words[0] == "--user"]
    if verb == "start":
        lines = (USER / ".config/systemd/user" / words[-1]).read_text().splitlines()
        pairs = [(key, shlex.split(value)) for key, _, value in (s.partition("=") for s in lines)]
        variables = dict(value[0].split("=", 1) for key, value in pairs if key == "Environment")
        launch(dict(pairs)["ExecStart"], variables)
    elif verb == "bootstrap":
        job = plistlib.loads(Path(words[-1]).read_bytes())
        launch(job["ProgramArguments"], job["EnvironmentVariables"])
    elif verb in ("stop", "bootout"):
        (USER / "active").unlink(missing_ok=True)
    elif verb in ("is-active", "print"):
        print("state = running")
        return 0 if os.path.exists(USER / "active") else 3
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
