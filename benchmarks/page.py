"""The table and the chart in docs/performance.md."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from benchmarks.report import machine, table_lines

HEADER = ["Work", "ms", "Fastest peer", "Its ms", "Ratio", "Target", "Same", "Outside", "Of peak"]

_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_START, _END = "<!-- make bench writes from here -->", "<!-- to here -->"
_MET, _MISSED = "#2a7f62", "#d08a1d"

Rows = list[list[str]]


def heading(group: str, seed: int, peak: float) -> list[str]:
    return [f"**{group}**", "", f"*seed {seed}, peak {peak / 1e9:.0f}*", *[""] * (len(HEADER) - 3)]


def update(measured: Mapping[str, Rows]) -> None:
    """Each group's rows begin with its heading. Other groups stay as they are."""
    before, old, after = re.split(f"{_START}|{_END}", _PAGE.read_text())
    groups = _read(old) | dict(measured)
    table = table_lines(HEADER, [row for rows in groups.values() for row in rows], words=(0, 2))
    _PAGE.write_text("\n".join([before + _START, f"{machine()}.", "", *table, _END + after]))
    _draw(groups, _PAGE.with_suffix(".png"))


def _read(text: str) -> dict[str, Rows]:
    groups: dict[str, Rows] = {}
    for line in [line for line in text.splitlines() if line.startswith("|")][2:]:
        row = [cell.strip() for cell in line.split("|")[1:-1]]
        if row[0].startswith("**"):
            groups[group := row[0].strip("*")] = []
        groups[group].append(row)
    return groups


def _draw(groups: Mapping[str, Rows], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 0.19 * sum(map(len, groups.values()))), layout="constrained")
    axes, place = figure.subplots(), 0.0
    label = partial(axes.text, -0.01, ha="right", va="center", size=8, transform=axes.get_yaxis_transform())
    for group, rows in groups.items():
        label(place := place - 1.4, group.replace("`", ""), weight="bold")
        for title, *cells in (row for row in rows[1:] if row[0]):
            ratio, target = (float(cell.strip("*").partition("x")[0]) for cell in cells[3:5])
            axes.barh(place := place - 1, ratio - 1, 0.7, left=1, color=_MISSED if "missed" in cells[4] else _MET)
            axes.plot([target] * 2, [place - 0.45, place + 0.45], color="black", linewidth=1)
            label(place, title.replace("`", ""))
            axes.text(1.04 * max(ratio, target), place, f"{ratio:.2f}x", va="center", size=8)
    axes.set(xscale="log", yticks=[], ylim=(place - 1, -0.5))
    axes.set_xlabel("Times as fast as the fastest peer. | is the target.")
    ticks = [tick for tick in (0.5, 1, 2, 4, 8, 16, 32, 64) if axes.get_xlim()[0] <= tick <= axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=100)
