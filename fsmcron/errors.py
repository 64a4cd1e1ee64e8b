"""The error that `fsmcron.testing` raises, under its public name."""

from fsmcron.base.errors import UserError

__all__ = ["UserError"]
