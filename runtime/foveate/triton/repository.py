"""A model's folder in a Triton repository: its config.pbtxt, and a numbered folder for each version."""

import json
import logging
import shutil
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from foveate.errors import OptionError, OutputError
from foveate.files import draft_in, remove_abandoned_drafts, save, writing
from foveate.spec import frozen
from foveate.triton.address import NAME
from foveate.triton.wire import INPUTS, OUTPUTS

_CONFIG = "config.pbtxt"
_SETTINGS = "load.json"
_MARK = "# Written by `foveate triton`, which leaves it alone once you edit it."
_LEAST_BATCH = 8

# No name or option of the user's goes into this file or into config.pbtxt, so none can be taken for code.
_MODEL_PY = '''"""Written by `foveate triton`. The model's file and its options are named in load.json."""

import foveate
from foveate.triton.backend import Backend


class TritonPythonModel(Backend):
    load = staticmethod(foveate.load)
'''

log = logging.getLogger(__name__)


def add_version(repository: Path, name: str, model: Path, settings: Mapping[str, Any]) -> Path:
    """Copy a model in as the newest version of `name`, with `settings` for `foveate.load`. Return its folder."""
    if not NAME.fullmatch(name):
        raise OptionError(f"{name!r} can't name a model in a URL. Give --name, of letters, digits, _, . and -.")
    folder = repository / name
    stored = {**settings, "path": f"model{model.suffix}"}
    copies = {stored["path"]: model}  # by their names in the version's folder
    if settings.get("spec"):
        stored["spec"] = f"spec{Path(settings['spec']).suffix}"
        copies[stored["spec"]] = Path(settings["spec"])
    with writing(folder):
        writes_config = _may_write_config(folder)
        remove_abandoned_drafts(folder)
        numbers = [int(entry.name) for entry in folder.glob("*") if entry.name.isdecimal()]
        version = folder / str(max(numbers, default=0) + 1)
        draft = draft_in(folder)
        try:  # a server that polls the repository must never see half of a version
            save(draft / "model.py", _MODEL_PY.encode())
            save(draft / _SETTINGS, json.dumps(stored, indent=1).encode())
            for copy, file in copies.items():
                save(draft / copy, file.read_bytes())
            if writes_config:
                config = _config(settings.get("device", "auto"), settings.get("batch") or 0)
                save(folder / _CONFIG, _marked(config).encode())
            draft.rename(version)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            with suppress(OSError):  # only if it is empty: a model with no version would stop Triton from starting
                folder.rmdir()
    return version


def read_version(folder: Path) -> tuple[Path, dict[str, Any]]:
    """Return the model's file, and the keywords of `foveate.load`."""
    settings = frozen(json.loads((folder / _SETTINGS).read_bytes()))
    if settings.get("spec"):
        settings["spec"] = folder / settings["spec"]
    return folder / settings.pop("path"), settings


def _may_write_config(folder: Path) -> bool:
    """Return False if the user has edited config.pbtxt. Refuse a folder that someone else wrote."""
    path = folder / _CONFIG
    if any(entry.suffix != ".part" for entry in folder.glob("*")):
        present = path.read_text("utf-8", "replace") if path.is_file() else ""
        if _MARK not in present:
            raise OutputError(f"{folder} holds files that `foveate triton` didn't write. Give another --name or -o.")
        if present != _marked(present.partition("\n")[2]):
            log.warning("%s was edited, so it stays as it is. Delete its folder to start anew.", path)
            return False
    return True


def _marked(config: str) -> str:
    """Put our mark above a config, with a checksum that shows whether it has been edited since."""
    return f"{_MARK} ({zlib.crc32(config.encode()):08x})\n{config}"


def _config(device: str, batch: int) -> str:
    kind, _, ordinal = device.partition(":")
    where = {"auto": "KIND_AUTO", "cpu": "KIND_CPU", "cuda": "KIND_GPU"}[kind]
    gpus = f" gpus: {int(ordinal)}" if ordinal else ""
    lines = [
        'backend: "python"',
        f"max_batch_size: {max(batch, _LEAST_BATCH)}",
        "# A batch is whatever arrived during the last one, so a lone request never waits.",
        "# With a queue policy, Triton 2.51 leaves some requests waiting for half a second while the model is idle.",
        "dynamic_batching { }",
        f"instance_group {{ count: 1 kind: {where}{gpus} }}",
        f"input {{ {_tensor('request', *INPUTS['request'])} }}",
        f"input {{ {_tensor('image', *INPUTS['image'])} allow_ragged_batch: true optional: true }}",
        *(f"output {{ {_tensor(name, *layout)} }}" for name, layout in OUTPUTS.items()),
    ]
    return "".join(f"{line}\n" for line in lines)


def _tensor(name: str, datatype: str, shape: list[int]) -> str:
    return f'name: "{name}" data_type: TYPE_{"STRING" if datatype == "BYTES" else datatype} dims: {shape}'
