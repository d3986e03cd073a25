"""What a checkpoint is handed in place of the classes and functions that it names. None of them runs its code."""

import pickle
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from torch import nn
from torchvision import transforms

_METHODS = ("forward", "forward_fuse")


class Unused:
    """Stands for training state that an export doesn't need. It keeps that state as plain data."""

    state: Any = None

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


class Blank:
    """Stands for the class `real`. Calling it makes an instance of that class, without its constructor."""

    real: type

    def __new__(cls, *arguments: object) -> Any:
        return object.__new__(cls.real)


def narrow_getattr(owner: Any, name: str) -> Any:
    """Fetch a layer's forward method or an interpolation mode, which pickle stores as calls to getattr."""
    if isinstance(owner, type) and issubclass(owner, Blank):
        owner = owner.real
    is_layer = issubclass(owner if isinstance(owner, type) else type(owner), nn.Module)
    if (is_layer and name in _METHODS) or (owner is transforms.InterpolationMode and name in owner.__members__):
        return getattr(owner, name)
    raise _refusal(f"the attribute {name!r}")


def narrow_method(function: object, layer: object) -> MethodType:
    """Bind one of a layer's own forward methods to it, which is how dill stores a fused layer."""
    own = any(getattr(type(layer), name, None) is function for name in _METHODS)
    if own and isinstance(layer, nn.Module) and isinstance(function, FunctionType):
        return MethodType(function, layer)
    raise _refusal("a method that is not a layer's forward")


def dill_type(name: str) -> Callable[..., Any]:
    """Look up a built-in type, which dill stores by its name. Ultralytics 8.0 to 8.2 save with dill if it is there."""
    if name == "set":
        return set
    if name == "MethodType":
        return narrow_method
    raise _refusal(f"the type {name!r}")


def _refusal(wanted: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(f"it asks for {wanted}. If you trust the file, pass --trust.")
