"""Finding what a checkpoint's pickle names, or what is wrong with the file, without loading it."""

import pickletools
import zipfile
from collections.abc import Iterator
from pathlib import Path

import torch

from foveate.errors import ExportError

_ZIP_START = b"PK\x03\x04"
_LEGACY_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")  # in the first bytes of a file of torch < 1.6
_USE_TRAININGS = "Use the .pt file that training saved."
_SAVE_AGAIN = "Load it where it was made, and save it again with a plain torch.save of torch 1.6 or later."


def pickled_names(path: Path, trust: bool = False) -> list[str]:
    """Return the classes and functions that a checkpoint names, beyond tensors and plain containers.

    torch's safe reader knows only part of the pickle format. A file that uses the rest needs `trust`.
    """
    try:
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    except OSError as error:
        raise ExportError(f"Can't read {path}: {error.strerror}.") from error
    except Exception as error:  # a pickle can fail in any way
        names = _names_in_any_pickle(path)
        if trust:
            return names
        raise ExportError(
            f"{path} is whole, but was pickled in a way that can't be read safely, such as another protocol, or with "
            f"code inside it. {_SAVE_AGAIN} For a YOLO checkpoint that you trust, --trust reads it as it is."
        ) from error


def require_intact(path: Path) -> None:
    """Check the file's checksums. torch writes them, unless it is told not to, but would load damaged weights."""
    with zipfile.ZipFile(path) as archive:
        if any(member.CRC for member in archive.infolist()) and (damaged := archive.testzip()):
            raise zipfile.BadZipFile(f"it is damaged, in {damaged}. Copy it again.")


def _names_in_any_pickle(path: Path) -> list[str]:
    """Return the names in a checkpoint that torch's safe reader refused, or say what else the file is."""
    with path.open("rb") as file:
        start = file.read(32)
    if _LEGACY_MAGIC in start:
        raise ExportError(f"{path} is in the format of torch before 1.6, which foveate doesn't read. {_SAVE_AGAIN}")
    if not _ZIP_START.startswith(start[:4]):
        raise ExportError(f"{path} is not a PyTorch checkpoint. {_USE_TRAININGS}")
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.partition("/")[2]: name for name in archive.namelist()}
            if "constants.pkl" in members:
                raise ExportError(f"{path} is a TorchScript export, not a checkpoint. {_USE_TRAININGS}")
            if "data.pkl" not in members:
                raise ExportError(f"{path} is a zip archive, not a PyTorch checkpoint. {_USE_TRAININGS}")
            return sorted(set(_globals(archive.read(members["data.pkl"]))))
    except ExportError:
        raise
    except Exception as error:  # an archive or a pickle can fail in any way
        raise ExportError(f"{path} is damaged or cut short. Copy it again.") from error


def _globals(pickled: bytes) -> Iterator[str]:
    """Yield the names that Python's own pickler wrote. They tell the family, and no guard relies on them."""
    pushed: list[object] = []  # each instruction's argument
    memo: list[object] = []
    for instruction, argument, _ in pickletools.genops(pickled):
        if instruction.name == "GLOBAL":
            yield str(argument).replace(" ", ".")
        elif instruction.name == "STACK_GLOBAL":
            yield f"{pushed[-2]}.{pushed[-1]}"
        if instruction.name == "MEMOIZE":
            memo.append(pushed[-1])
        elif memo and instruction.name in ("BINGET", "LONG_BINGET"):
            pushed.append(memo[int(str(argument))])
        elif instruction.name != "FRAME":
            pushed.append(argument)
