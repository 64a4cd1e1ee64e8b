"""Cron for AI agents: every due slot is accounted for, provably."""

__version__ = "0.2.0"
