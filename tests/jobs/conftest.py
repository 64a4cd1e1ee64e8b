import pytest

from tests.support.agents import agents

__all__ = ["agents"]


@pytest.fixture
def sim(simulation):
    """Every story on the fake clock must also pass `replay --verify`."""
    yield simulation
    simulation.verify()
