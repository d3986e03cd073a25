"""Running the line-up, and writing its table and chart into the docs."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from benchmarks.arithmetic import peak_flops
from benchmarks.lineup import GROUPS
from benchmarks.racing import Standing, lanes, run_race
from benchmarks.report import Verdicts, machine, table_lines
from benchmarks.workspace import Workspace

_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_START, _END = "<!-- make bench writes from here -->", "<!-- to here -->"
_HEADER = ["Work", "ms", "Fastest peer", "Its ms", "Ratio", "Target", "Same", "Outside", "Of peak"]
_MET, _MISSED = "#2a7f62", "#d08a1d"


def run(groups: Sequence[str], workspace: Workspace, verdicts: Verdicts) -> None:
    """The docs are written only after a run of all the groups."""
    peak, standings = peak_flops(), []
    print("", *table_lines(_HEADER, []), sep="\n")
    for group in groups:
        with lanes(2) as (ours, theirs):
            for race in GROUPS[group](workspace):
                standings.append(standing := run_race(race, ours, theirs))
                print(*table_lines(_HEADER, _rows(standing, peak))[2:], sep="\n", flush=True)
                _judge(standing, verdicts)
    if set(groups) == set(GROUPS):
        _write_page(standings, peak, workspace.seed)
        _draw_chart(standings, _PAGE.with_suffix(".png"))


def _judge(standing: Standing, verdicts: Verdicts) -> None:
    race, fastest = standing.race, standing.rivals[0]
    name = f"{race.group}: {race.title}"
    if fastest.same < race.least_same:  # then the times can't be compared
        verdicts.at_least(f"{name}, finding what {fastest.name} finds", fastest.same, race.least_same)
    verdicts.at_least(name, fastest.ratio, race.target)
    for rival in standing.rivals:
        if rival.name in race.peer_targets:
            verdicts.at_least(f"{name}, against {rival.name}", rival.ratio, race.peer_targets[rival.name])
    if race.most_outside and standing.outside is not None:
        verdicts.under(f"{name}, outside the network", 100 * standing.outside, 100 * race.most_outside, "%")


def _rows(standing: Standing, peak: float) -> Iterator[list[str]]:
    race, (fastest, *others) = standing.race, standing.rivals
    shares = ["" if it is None else f"{it:.0%}" for it in (standing.outside, standing.flops and standing.flops / peak)]
    for rival in (fastest, *(it for it in others if it.name in race.peer_targets)):
        first = rival is fastest
        target = race.target if first else race.peer_targets[rival.name]
        yield [
            *([race.title, _figure(standing.milliseconds)] if first else ["", ""]),
            rival.name if first else f"(its {rival.name})",
            _figure(standing.milliseconds * rival.ratio),
            f"**{rival.ratio:.2f}x**",
            f"{target:g}x{', missed' * (rival.ratio < target)}",
            f"{rival.same:.0%}",
            *(shares if first else ["", ""]),
        ]


def _figure(milliseconds: float) -> str:
    return f"{milliseconds:.{2 if milliseconds < 10 else 1 if milliseconds < 100 else 0}f}"


def _write_page(standings: list[Standing], peak: float, seed: int) -> None:
    rows = []
    for group, members in groupby(standings, lambda it: it.race.group):
        rows += [[f"**{group}**", *[""] * (len(_HEADER) - 1)], *(row for it in members for row in _rows(it, peak))]
    facts = f"{machine()}. Seed {seed}. The peak is {peak / 1e9:.0f} GFLOPS on each core."
    text = "\n".join([_START, facts, "", *table_lines(_HEADER, rows, words=(0, 2)), _END])
    _PAGE.write_text(re.sub(f"(?s){_START}.*{_END}", lambda _: text, _PAGE.read_text()))


def _draw_chart(standings: list[Standing], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 0.2 * len(standings) + 2), layout="constrained")
    axes, place = figure.subplots(), 0.0
    label = partial(axes.text, -0.01, ha="right", va="center", size=8, transform=axes.get_yaxis_transform())
    for group, members in groupby(standings, lambda it: it.race.group):
        label(place := place - 1.4, group.replace("`", ""), weight="bold")
        for standing in members:
            ratio, target, place = standing.rivals[0].ratio, standing.race.target, place - 1
            axes.barh(place, ratio - 1, 0.7, left=1, color=_MET if ratio >= target else _MISSED)
            axes.plot([target] * 2, [place - 0.45, place + 0.45], color="black", linewidth=1)
            label(place, standing.race.title.replace("`", ""))
            axes.text(1.04 * max(ratio, target), place, f"{ratio:.2f}x", va="center", size=8)
    axes.set(
        xscale="log", yticks=[], ylim=(place - 1, -0.5), xlabel="Times as fast as the fastest peer. | is the target."
    )
    ticks = [tick for tick in (0.5, 1, 2, 4, 8, 16, 32, 64) if axes.get_xlim()[0] <= tick <= axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=100)
