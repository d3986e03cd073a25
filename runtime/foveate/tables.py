"""Tables for a terminal."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> str:
    """Lay rows out under a header, with the first column aligned left and the others right."""
    lines = [header, *rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    aligned = ([name.ljust(name_width), *map(str.rjust, cells, widths)] for name, *cells in lines)
    return "\n".join(indent + "   ".join(cells).rstrip() for cells in aligned)
