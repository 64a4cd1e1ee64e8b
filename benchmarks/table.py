"""The rows of the tables in docs/performance.md."""

import sys


def row(measure, ours, theirs, unit, against, target, *, at_least=False):
    ratio = ours / theirs
    met = ratio >= target if at_least else ratio <= target
    goal = f"{'≥' if at_least else '≤'} {target:g}"
    cells = [
        measure,
        f"{number(ours)} {unit}",
        f"{against}: {number(theirs)}",
        f"{ratio:.2f}",
        goal,
    ]
    print(f"| {' | '.join(cells)} | {'yes' if met else '**no**'} |", flush=True)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def note(text):
    print(f"  {text}", file=sys.stderr, flush=True)
