"""Reading a checkpoint without running it.

A checkpoint is a pickle, which may call anything that it can name. We let it name layer classes only, and even
those only to make blank instances: a model's constructor evaluates text from its config, so it must never run.
"""

import pickle
import types
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import transforms

from foveate.errors import ExportError

Locate = Callable[[str], type | None]  # a family's class for a pickled name, if that name is on its allow-list

_TRANSFORMS = ("Compose", "Resize", "CenterCrop", "ToTensor", "Normalize")
_METHODS = ("forward", "forward_fuse")
_UNSAFE = (nn.RNNBase, nn.ParameterDict)  # they fetch attributes by names that the file chooses
# Training state that an export doesn't need: settings, paths, losses and metrics.
_UNUSED = (
    "argparse.Namespace",
    "numpy.",
    "pathlib.",
    "ultralytics.utils.IterableSimpleNamespace",
    "ultralytics.utils.loss.",
    "ultralytics.utils.tal.",
    "ultralytics.yolo.utils.IterableSimpleNamespace",
)


def pickled_names(path: Path) -> list[str]:
    """The classes and functions that a checkpoint names, beyond tensors and plain containers. Nothing is loaded."""
    try:
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    except OSError as error:
        raise ExportError(f"Can't read {path}: {error.strerror}.") from error
    except Exception as error:  # a pickle can fail in any way
        raise ExportError(
            f"{path} is not a PyTorch checkpoint, or it is cut short. Use the .pt file that training saved. "
            "One from before torch 1.6, or with another pickle protocol, must be saved again by a plain torch.save."
        ) from error


def load_checkpoint(path: Path, locate: Locate, trust: bool) -> tuple[Any, dict[str, Any]]:
    """The model in FP32 and eval mode, with its averaged weights if it has them; and the whole checkpoint."""
    names = pickled_names(path)
    allowed = {name: found for name in names if (found := _common(name) or locate(name))}
    refused = [name for name in names if name not in allowed]
    if refused and not trust:
        raise ExportError(
            f"{path} names code that is not a known layer: {', '.join(refused)}. Loading it would run that code. "
            "If you trust the file, pass --trust."
        )
    with _loading(path):
        _require_intact(path)
        checkpoint = _load_trusted(path, allowed) if trust else _load_restricted(path, allowed)
        if not isinstance(checkpoint, dict):
            checkpoint = {"model": checkpoint}
        model = checkpoint.get("ema") or checkpoint.get("model")
        if isinstance(model, nn.Module):
            for layer in model.modules():
                if isinstance(layer, nn.Upsample):  # torch added this attribute in 1.11
                    vars(layer).setdefault("recompute_scale_factor", None)
            return model.float().eval().requires_grad_(False), checkpoint
    raise ExportError(f"{path} has no model under 'ema' or 'model'. Use the .pt file that training saved.")


def load_tensors(path: Path) -> Any:
    """A file of tensors in plain containers. Training settings that were saved beside them are left out."""
    if path.suffix.lower() == ".safetensors":
        from safetensors.torch import load_file

        with _loading(path):
            return load_file(path)
    names = pickled_names(path)
    if code := [name for name in names if not name.startswith(_UNUSED)]:
        raise ExportError(
            f"{path} holds code ({', '.join(code[:3])}), not only weights. "
            "Save it with torch.save(model.state_dict(), PATH)."
        )
    with _loading(path):
        _require_intact(path)
        return _load_restricted(path, dict.fromkeys(names, _Unused))


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a pickle can fail in any way
        cause = error.__context__ if isinstance(error.__context__, pickle.UnpicklingError) else error
        raise ExportError(f"Can't load {path}: {cause}") from error


def _require_intact(path: Path) -> None:
    """torch writes checksums, unless it is told not to, but never reads them. It would export damaged weights."""
    with zipfile.ZipFile(path) as archive:
        if any(member.CRC for member in archive.infolist()) and (damaged := archive.testzip()):
            raise zipfile.BadZipFile(f"it is damaged, in {damaged}. Copy it again.")


class _Unused:
    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _Blank:
    """Stands for the class `real`. Calling it makes an instance of that class, without its constructor."""

    real: type

    def __new__(cls, *arguments: object) -> Any:
        return object.__new__(cls.real)


def _narrow_getattr(owner: Any, name: str) -> Any:
    """Pickle stores methods and enum members as calls to getattr."""
    if isinstance(owner, type) and issubclass(owner, _Blank):
        owner = owner.real
    is_layer = issubclass(owner if isinstance(owner, type) else type(owner), nn.Module)
    if (is_layer and name in _METHODS) or (owner is transforms.InterpolationMode and name in owner.__members__):
        return getattr(owner, name)
    raise pickle.UnpicklingError(f"it asks for the attribute {name!r}. If you trust the file, pass --trust.")


def _common(name: str) -> Any:
    """What any family's checkpoint may name."""
    module, _, member = name.rpartition(".")
    if name == "builtins.getattr":
        return _narrow_getattr
    if name.startswith(_UNUSED):
        return _Unused
    if name == "torchvision.transforms.functional.InterpolationMode":
        return transforms.InterpolationMode
    if module == "torchvision.transforms.transforms" and member in _TRANSFORMS:
        return getattr(transforms, member)
    found = layer_class(nn, member) if module.startswith("torch.nn.modules.") else None
    return None if found and issubclass(found, _UNSAFE) else found


def layer_class(module: types.ModuleType, member: str) -> type | None:
    found = getattr(module, member, None)
    return found if isinstance(found, type) and issubclass(found, nn.Module) else None


def _load_restricted(path: Path, allowed: dict[str, Any]) -> Any:
    entries: list[Any] = []
    for name, found in allowed.items():
        if found in (_narrow_getattr, _Unused, transforms.InterpolationMode):
            entries.append((found, name))
        else:
            # torch fills in only instances of listed classes, so list the real one too, under a name that no
            # pickle can spell.
            entries += [(type(found.__name__, (_Blank,), {"real": found}), name), (found, f"\n{name}")]
    with torch.serialization.safe_globals(entries):
        return torch.load(path, map_location="cpu", weights_only=True)


def _load_trusted(path: Path, allowed: dict[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, member: str) -> Any:
            found = allowed.get(f"{module}.{member}")
            # Custom layers may hold real numpy arrays.
            return super().find_class(module, member) if found is None or module.startswith("numpy") else found

    reader = types.ModuleType("pickle")
    vars(reader).update(vars(pickle), Unpickler=Unpickler)
    return torch.load(path, map_location="cpu", weights_only=False, pickle_module=reader)
