"""The pane of a reopened conversation: `python -m fsmcron.runner.reopened PIPE`.

The command comes through a named pipe with its environment, which may hold secrets.
"""

import json
import os
import signal
import sys

from fsmcron.keeper.pane import HANDOVER_SECONDS, TERMINAL_VARIABLES

if __name__ == "__main__":
    signal.alarm(HANDOVER_SECONDS)
    with open(sys.argv[1], "rb") as pipe:
        argv, directory, environment = json.load(pipe)
    signal.alarm(0)
    environment |= {name: os.environ[name] for name in TERMINAL_VARIABLES if name in os.environ}
    os.chdir(directory)
    os.execvpe(argv[0], argv, environment)
