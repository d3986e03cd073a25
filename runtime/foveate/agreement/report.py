"""Differences from a reference, against their limits."""

from dataclasses import dataclass

import numpy as np

from foveate.arrays import Size, size_text
from foveate.tables import table

Differences = dict[str, float]  # for each measure that applies; 0 is full agreement

_ROWS_SHOWN = 12


@dataclass(frozen=True)
class Row:
    """The differences on one picture."""

    picture: str
    input_size: Size
    differences: Differences


@dataclass(frozen=True)
class Report:
    """How far a run is from its reference. It prints as a table.

    The limits hold for each picture, or for `overall` alone where that is given.
    """

    reference: str
    limits: Differences
    rows: list[Row]
    overall: Differences | None = None

    @property
    def failures(self) -> list[str]:
        """The measures that are too large, or NaN."""
        judged = [row.differences for row in self.rows] if self.overall is None else [self.overall]
        return [name for name, limit in self.limits.items() if not all(it.get(name, 0) <= limit for it in judged)]

    @property
    def worst(self) -> list[Row]:
        """The rows that are nearest to a limit, or furthest over one, worst first."""
        return sorted(self.rows, key=self._share_of_limit, reverse=True)[:_ROWS_SHOWN]

    def __str__(self) -> str:
        rows = self.rows if len(self.rows) <= _ROWS_SHOWN else self.worst
        lines = [(row.picture, size_text(row.input_size), row.differences) for row in rows]
        if self.overall is not None:
            lines.append(("all pictures", "", self.overall))
        measures = [name for name in self.limits if any(name in differences for *_, differences in lines)]
        cells = [
            [name, size, *(f"{values[measure]:.2g}" if measure in values else "" for measure in measures)]
            for name, size, values in [*lines, ("limit", "", self.limits)]
        ]
        which = f", on the worst {len(rows)} of {len(self.rows)} pictures" if len(rows) < len(self.rows) else ""
        return f"Differences from {self.reference}{which}:\n{table(['picture', 'input', *measures], cells, '  ')}"

    def _share_of_limit(self, row: Row) -> float:
        """Return the largest of a row's differences, each as a share of its limit. NaN is worst of all."""
        shares = [value / self.limits[name] for name, value in row.differences.items() if name in self.limits]
        return float(np.nan_to_num(shares, nan=np.inf).max(initial=0))
