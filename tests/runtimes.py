"""Every runtime that this machine has: ONNX Runtime, and the native kernels of each kind."""

from galvan_core.runtime.native.library import instruction_sets
from galvan_core.runtime.native.runtime import NativeRuntime
from galvan_core.runtime.selection import select_runtime

NAMES = ["onnx", *instruction_sets()]


def make_runtime(name):
    if name == "onnx":
        return select_runtime("onnx", workers=2, lone_threads=2)
    return NativeRuntime(name, workers=2, lone_threads=2)


def every_runtime():
    return map(make_runtime, NAMES)
