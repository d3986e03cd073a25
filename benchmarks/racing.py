"""Running foveate and its peers in turns, so that a slow spell of the machine falls on all alike."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from benchmarks.meter import Usage
from foveate.arrays import Array
from foveate.ops.overlap import best_pairs, box_iou

_SETTLE = 0.05  # seconds for the last contender's spinning threads to go to sleep
_TRIAL_TURNS, _OUT_OF_REACH = 2, 1.25  # after these, a peer that much slower than the best peer runs no more
_SAME_BOX = 0.7  # IoU


class Turn(NamedTuple):
    seconds: float
    units: int  # frames, files or whatever the race counts
    found: Sequence[Any]  # for each picture, (N, 5) rows of box and class; see `Race.same`
    usage: Usage | None = None  # foveate's


Job = Callable[[Any], Turn]  # it is pickled, and run in its side's process


def same_objects(ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    """The share of both sides' objects that have a partner of their class."""
    paired = total = 0
    for mine, other in zip(ours, theirs, strict=True):
        overlaps = box_iou(mine[:, :4], other[:, :4]) * (mine[:, None, 4] == other[:, 4])
        paired += 2 * len(best_pairs(overlaps * (overlaps > _SAME_BOX))[0])
        total += len(mine) + len(other)
    return paired / total if total else 1


def same_mean(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """For figures that stand in for objects, such as a score, or counts on live frames that can't be paired."""
    less, more = sorted([float(np.mean(ours)), float(np.mean(theirs))])
    return less / more if more else 1


@dataclass(frozen=True)
class Race:
    group: str
    title: str
    ours: Job
    peers: Mapping[str, Job]
    turns: Sequence[Any]  # each job's argument, a turn at a time
    target: float = 1  # against the fastest peer
    peer_targets: Mapping[str, float] = field(default_factory=dict)  # against peers that run to the end, however slow
    most_outside: float | None = None  # a target for the share of time outside the network
    same: Callable[[Sequence[Any], Sequence[Any]], float] = same_objects
    least_same: float = 0.9


class Rival(NamedTuple):
    name: str
    ratio: float  # its time over ours, on the turns that both ran
    same: float


class Standing(NamedTuple):
    race: Race
    milliseconds: float  # ours, for each unit
    rivals: list[Rival]  # the fastest first
    outside: float | None  # the share of our time that is outside the network
    flops: float | None  # a second, on each core, while the trunk runs


@contextmanager
def lanes(count: int) -> Iterator[list[ProcessPoolExecutor]]:
    """Processes of their own, so that no library's threads or settings touch another's."""
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in range(count)]


def take_turn(lane: ProcessPoolExecutor, job: Job, argument: Any) -> Turn:
    time.sleep(_SETTLE)
    return lane.submit(job, argument).result()


def run_race(race: Race, our_lane: ProcessPoolExecutor, their_lane: ProcessPoolExecutor) -> Standing:
    ours, theirs = list[Turn](), {name: list[Turn]() for name in race.peers}

    def ratio(name: str) -> float:
        return _pace(theirs[name]) / _pace(ours[: len(theirs[name])])

    running = list(race.peers)
    for argument in race.turns:
        if len(ours) == _TRIAL_TURNS:
            reach = _OUT_OF_REACH * min(map(ratio, running))
            running = [name for name in running if ratio(name) < reach or name in race.peer_targets]
        ours.append(take_turn(our_lane, race.ours, argument))
        for name in running:
            theirs[name].append(take_turn(their_lane, race.peers[name], argument))

    rivals = [Rival(name, ratio(name), race.same(_found(ours), _found(theirs[name]))) for name in running]
    usages = [turn.usage for turn in ours if turn.usage]
    usage, seconds = Usage(*np.sum(usages, axis=0)) if usages else None, sum(turn.seconds for turn in ours)
    return Standing(
        race,
        1000 * _pace(ours),
        sorted(rivals, key=lambda rival: rival.ratio),
        usage and usage.share_outside(seconds),
        usage and usage.flops / usage.trunk_seconds,
    )


def _pace(turns: Sequence[Turn]) -> float:
    return sum(turn.seconds for turn in turns) / sum(turn.units for turn in turns)


def _found(turns: Sequence[Turn]) -> list[Any]:
    return [found for turn in turns for found in turn.found]
