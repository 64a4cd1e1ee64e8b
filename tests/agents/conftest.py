from tests.support.agents import agents

__all__ = ["agents"]
