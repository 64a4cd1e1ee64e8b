from tests.sandbox.scene import scene

__all__ = ["scene"]
