"""The stand-in engine's arithmetic on the fake driver, whose "GPU memory" is the host's."""

import ctypes
import itertools
import traceback
import weakref

import numpy as np
import onnx

from foveate.backends.choosing import cpu_target
from gpu.stand_ins.driver import ILLEGAL_ADDRESS, state

_runs, _numbers = weakref.WeakValueDictionary(), itertools.count(1)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _in_stream_order(number):
    try:
        _runs[number].compute()
    except Exception:  # such as a graph whose execution context has gone, or has been given another shape
        traceback.print_exc()
        state().fault = ILLEGAL_ADDRESS


def _view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class HostNetwork:
    def __init__(self, graph):
        self._session, self._shapes = cpu_target().open(graph), {}
        [self.input] = onnx.load_from_string(graph).graph.input
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(self.input.type.tensor_type.elem_type)

    def run(self, planes):
        return self._session.run({self.input.name: planes})

    def output_shapes(self, shape):
        if shape not in self._shapes:
            self._shapes[shape] = {name: it.shape for name, it in self.run(np.zeros(shape, self.dtype)).items()}
        return self._shapes[shape]

    def bind(self, shape, addresses, spoil):
        return _Run(self, shape, addresses, spoil)


class _Run:
    def __init__(self, network, shape, addresses, spoil):
        self._network, self._shape, self._addresses, self._spoil = network, shape, addresses, spoil
        self._number = next(_numbers)
        _runs[self._number] = self

    def __call__(self, stream):
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
        return not launch(ctypes.c_void_p(stream), _in_stream_order, ctypes.c_void_p(self._number))

    def compute(self):
        network = self._network
        outputs = network.run(_view(self._addresses[network.input.name], self._shape, network.dtype))
        if self._spoil:
            self._spoil(outputs)
        for name, values in outputs.items():
            _view(self._addresses[name], values.shape, values.dtype)[:] = values
