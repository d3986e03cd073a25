"""Deciding when each frame runs, on which thread, and on how many cores."""

from foveate.scheduling.scheduler import Scheduler

__all__ = ["Scheduler"]
