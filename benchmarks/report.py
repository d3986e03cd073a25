"""Markdown tables, and how the figures stand against their targets."""

import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import distributions
from pathlib import Path

from foveate.backends.cores import usable_cores

_PACKAGES = ("onnxruntime", "openvino", "opencv-python-headless", "torch", "ultralytics", "ultralytics-opencv-headless")


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpuinfo)
    vectors = "AVX-512" if "avx512f" in cpuinfo else "AVX2" if "avx2" in cpuinfo else platform.machine()
    packages = ", ".join(f"{name} {found.version}" for name in _PACKAGES for found in distributions(name=name))
    return f"{usable_cores()} cores of {name[1] if name else 'a CPU'} ({vectors}); {packages}"


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n", *table_lines(header, rows), sep="\n", flush=True)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]], words: Sequence[int] = (0,)) -> list[str]:
    """The columns of `words` go to the left, and those of figures to the right."""
    rule = ["---" if column in words else "--:" for column in range(len(header))]
    return [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]


class Verdicts:
    def __init__(self) -> None:
        self._rows: list[list[str]] = []
        self.all_met = True

    def at_least(self, what: str, ratio: float, target: float) -> None:
        self._add(what, f"{ratio:.2f}x", f"{target:g}x", ratio >= target)

    def under(self, what: str, value: float, limit: float, unit: str) -> None:
        self._add(what, f"{value:.3g} {unit}", f"{limit:g} {unit}", value < limit)

    def show(self) -> None:
        if self._rows:
            show_table("Targets", ["What", "Measured", "Target", ""], self._rows)

    def _add(self, what: str, measured: str, target: str, met: bool) -> None:
        self._rows.append([what, measured, target, "met" if met else "MISSED"])
        self.all_met &= met
