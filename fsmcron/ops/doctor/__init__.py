"""The checks behind `doctor`. The daemon runs them as its child, so they see what a run sees."""
