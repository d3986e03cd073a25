"""One picture's network outputs on the host."""

from foveate.heads import Outputs

__all__ = ["Outputs"]
