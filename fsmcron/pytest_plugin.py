"""Fixtures for `fsmcron.testing`. pytest loads this in every project, so it imports lazily."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fsmcron.testing import Simulation


@pytest.fixture
def make_simulation() -> Iterator[Callable[..., "Simulation"]]:
    """Make simulations with the arguments of fsmcron.testing.Simulation; they are closed after."""
    from fsmcron.testing import Simulation

    with ExitStack() as stack:

        def make(*args: Any, **options: Any) -> Simulation:
            return stack.enter_context(Simulation(*args, **options))

        yield make


@pytest.fixture
def simulation(make_simulation: Callable[..., "Simulation"]) -> "Simulation":
    """An fsmcron daemon on a fake clock, at midnight UTC on Monday 4 January 2027."""
    return make_simulation()
