"""The gate of a job that is tied to a session. It exits 1, for nothing to do, once that is over."""

import sys

from fsmcron.base.platform import birth_of

if __name__ == "__main__":
    sys.exit(birth_of(int(sys.argv[1])) != sys.argv[2])
