"""`python -m fsmcron.doctor HOME < QUESTION`, whose output is the daemon's reply."""

import sys

import msgspec

from fsmcron.doctor.checks import examine
from fsmcron.home import Home

if __name__ == "__main__":
    results = examine(Home(sys.argv[1]), send_alert="alert" in sys.stdin.read().split())
    sys.stdout.buffer.write(msgspec.json.encode(results) + b"\n")
