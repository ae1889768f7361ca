from tests.send.batch import batch
from tests.send.sheet import mirroring, sheet

__all__ = ["batch", "mirroring", "sheet"]
