"""Where each input's output goes."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path


class Places:
    """A distinct path in `folder` for each file, keeping its subfolders. Files with the same name are numbered.

    If it shares its folder with `neighbour`, no name is given out by both.
    """

    def __init__(self, folder: Path, rename: Callable[[Path], Path], neighbour: "Places | None" = None) -> None:
        self.folder = folder
        self._rename = rename
        self._names: dict[str, str] = {}  # by file
        self._numbers: dict[str, count[int]] = {}  # by name as a case-blind file system sees it
        if neighbour and os.path.realpath(neighbour.folder) == os.path.realpath(folder):
            self._numbers = neighbour._numbers

    def assign(self, file: str, name: Path) -> None:
        """Give a file its place: `name`, renamed for this kind of output, and numbered if that is taken."""
        if file in self._names:
            return
        name = wanted = self._rename(name)
        while str(name).casefold() in self._numbers:
            name = wanted.with_stem(f"{wanted.stem}-{next(self._numbers[str(wanted).casefold()])}")
        self._names[file] = str(name)
        self._numbers[str(name).casefold()] = count(2)

    def __getitem__(self, file: str) -> Path:
        return self.folder / self._names[file]
