"""What happens over time in one camera's view: tracks, zones and lines, and whether anything changed at all."""

from foveate.tracking.change import ChangeTest
from foveate.tracking.counter import Counter
from foveate.tracking.events import Event
from foveate.tracking.places import Line, Zone, ignoring
from foveate.tracking.tracker import Tracker, weak_thresholds

__all__ = ["ChangeTest", "Counter", "Event", "Line", "Tracker", "Zone", "ignoring", "weak_thresholds"]
