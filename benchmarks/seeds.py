"""Play the property test's random stories by the thousand, and say which seeds break a promise.

python benchmarks/seeds.py --count 100000
"""

import argparse
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.core.stories import ACTIONS, play


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--actions", type=int, default=ACTIONS, help="in each story")
    args = parser.parse_args()
    rows: Counter[tuple[str, str | None]] = Counter()
    failures = 0
    for done, seed in enumerate(range(args.first, args.first + args.count), 1):
        try:
            rows += play(seed, args.actions)
        except Exception as error:
            failures += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {Path(frame.filename).name}:{frame.lineno}: {error!r:.300}")
        if done % 1000 == 0 or done == args.count:
            cpu = time.process_time()
            print(f"{done} seeds, {failures} failed, {rows.total()} rows, {cpu:.0f} s", flush=True)
    for (outcome, reason), count in rows.most_common():
        print(f"{count:9}  {outcome} {reason or ''}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
