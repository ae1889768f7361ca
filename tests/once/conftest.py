from tests.send.batch import batch

__all__ = ["batch"]
