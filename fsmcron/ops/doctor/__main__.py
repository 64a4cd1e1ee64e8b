"""`python -m fsmcron.ops.doctor HOME < QUESTION`, whose output is the daemon's reply."""

import sys

import msgspec

from fsmcron.base.home import Home
from fsmcron.ops.doctor.checks import examine

if __name__ == "__main__":
    results = examine(Home(sys.argv[1]), send_alert="alert" in sys.stdin.read().split())
    sys.stdout.buffer.write(msgspec.json.encode(results) + b"\n")
