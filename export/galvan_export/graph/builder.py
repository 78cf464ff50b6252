"""A small writer of ONNX graphs whose weights lie in one file, shared by a bundle's graphs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.weights import Weights

OPSET = 24  # the first whose Attention takes each input's length
_PAGE = 4096  # ONNX Runtime maps aligned weights instead of copying them
ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "gelu_fast": ("Gelu", {"approximate": "tanh"}),
    "gelu_pytorch_tanh": ("Gelu", {"approximate": "tanh"}),
    "relu": ("Relu", {}),
    "silu": ("Swish", {}),
    "swish": ("Swish", {}),
    "tanh": ("Tanh", {}),
    "sigmoid": ("Sigmoid", {}),
    "identity": ("Identity", {}),
}


class WeightFile:
    """Appends each tensor once, and hands out references to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._tensors: dict[str, onnx.TensorProto] = {}

    def add(self, name: str, make: Callable[[], NDArray[Any]]) -> onnx.TensorProto:
        if name not in self._tensors:
            array = np.ascontiguousarray(make())
            if not np.isfinite(array).all():
                raise ModelError(f"The weight {name} is not finite as {array.dtype}.")
            with self._path.open("ab") as file:
                file.write(bytes(-file.tell() % _PAGE))
                place = {"location": self._path.name, "offset": file.tell(), "length": array.nbytes}
                file.write(array.data)
            self._tensors[name] = onnx.TensorProto(
                name=name,
                dims=array.shape,
                data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
                data_location=onnx.TensorProto.EXTERNAL,
                external_data=[
                    onnx.StringStringEntryProto(key=key, value=str(value))
                    for key, value in place.items()
                ],
            )
        return self._tensors[name]


class Graph:
    """A graph being written, new or adopted. A tensor is known by its name."""

    def __init__(self, file: WeightFile, model: onnx.ModelProto | None = None) -> None:
        self._file = file
        self.model = model or helper.make_model(
            helper.make_graph([], "galvan", [], []),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)],
            producer_name="galvan",
            ir_version=10,
        )
        self._graph = self.model.graph
        self._count = 0
        self._weights: set[str] = set()

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"galvan/{stem}_{self._count}"

    def input(self, name: str, length: str) -> str:
        self._graph.input.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [length])
        )
        return name

    def output(self, name: str, tensor: str) -> None:
        """Every output is float32, whatever the precision inside."""
        self._graph.node.append(
            helper.make_node("Cast", [tensor], [name], to=onnx.TensorProto.FLOAT)
        )
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(output.name for output in self._graph.output)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self._name(kind)
        self._graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> str:
        name = self._name("constant")
        self._graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def weight(self, name: str, make: Callable[[], NDArray[Any]]) -> str:
        if name not in self._weights:
            self._weights.add(name)
            self._graph.initializer.append(self._file.add(name, make))
        return name

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.op("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, tensor: str, *shape: int) -> str:
        """A size of 0 keeps that axis as it is."""
        return self.op("Reshape", tensor, self.constant(shape))

    def slice(self, tensor: str, start: int, end: int) -> str:
        """Columns `start` to `end` of a matrix."""
        return self.op("Slice", tensor, *(self.constant([n]) for n in (start, end, 1)))

    def activate(self, tensor: str, activation: str) -> str:
        kind, attributes = ACTIVATIONS[activation]
        return self.op(kind, tensor, **attributes)

    def save(self, path: Path) -> None:
        path.write_bytes(self.model.SerializeToString())


class Layers:
    """A checkpoint's layers, added to a graph by name."""

    def __init__(
        self, graph: Graph, weights: Weights, dtype: DTypeLike = np.float32, scope: str = ""
    ) -> None:
        self.graph, self.weights, self.dtype = graph, weights, np.dtype(dtype)
        self._scope = f"{scope}{self.dtype}/"

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.weights

    def tensor(self, name: str) -> str:
        return self.graph.weight(self._scope + name, lambda: self.weights[name].astype(self.dtype))

    def _parameters(self, layer: str) -> list[str]:
        bias = [self.tensor(f"{layer}.bias")] if f"{layer}.bias" in self.weights else []
        return [self.tensor(f"{layer}.weight"), *bias]

    def lookup(self, ids: str, layer: str) -> str:
        return self.graph.op("Gather", self.tensor(f"{layer}.weight"), ids)

    def norm(self, rows: str, layer: str, epsilon: float) -> str:
        return self.graph.op("LayerNormalization", rows, *self._parameters(layer), epsilon=epsilon)

    def linear(self, rows: str, layer: str) -> str:
        return self.graph.op("Gemm", rows, *self._parameters(layer), transB=1)

    def project(self, rows: str, *layers: str) -> list[str]:
        """The encoder's large products, of one input with several layers: what int8 replaces."""
        return [self.linear(rows, layer) for layer in layers]
