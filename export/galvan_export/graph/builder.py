"""A small writer of ONNX graphs whose weights lie in one file, which a bundle's graphs share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from galvan_core.bundle.architecture import Nonlinearity, StoredTensor
from galvan_core.support.errors import ModelError

_OPSET = 24  # This is the first whose Attention takes each input's length.
_PAGE_BYTES = 4096  # ONNX Runtime maps aligned weights instead of copying them.

OPERATORS: dict[Nonlinearity, tuple[str, dict[str, Any]]] = {
    "gelu": ("Gelu", {}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
    "relu": ("Relu", {}),
    "silu": ("Swish", {}),
    "tanh": ("Tanh", {}),
    "sigmoid": ("Sigmoid", {}),
    "identity": ("Identity", {}),
}

MakeArray = Callable[[], NDArray[Any]]


class WeightFile:
    """Appends each tensor once, however many graphs use it."""

    def __init__(self, path: Path, tensors: Mapping[str, StoredTensor] | None = None) -> None:
        """`tensors` are those that the file holds already."""
        self._path = path
        self.tensors = dict(tensors or {})

    def add(self, name: str, make_array: MakeArray) -> onnx.TensorProto:
        """Return a reference to the tensor. `make_array` is called only if the name is new."""
        if name not in self.tensors:
            self.tensors[name] = self._append(name, np.ascontiguousarray(make_array()))
        tensor = self.tensors[name]
        dtype = np.dtype(tensor.dtype)
        length = int(np.prod(tensor.shape)) * dtype.itemsize
        location = {"location": self._path.name, "offset": tensor.offset, "length": length}
        return onnx.TensorProto(
            name=name,
            dims=tensor.shape,
            data_type=helper.np_dtype_to_tensor_dtype(dtype),
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[
                onnx.StringStringEntryProto(key=key, value=str(value))
                for key, value in location.items()
            ],
        )

    def _append(self, name: str, array: NDArray[Any]) -> StoredTensor:
        if not np.isfinite(array).all():
            raise ModelError(f"The weight {name} is not finite as {array.dtype}.")
        with self._path.open("ab") as file:
            file.write(bytes(-file.tell() % _PAGE_BYTES))
            offset = file.tell()
            file.write(array.data)
        return StoredTensor(dtype=array.dtype.name, shape=array.shape, offset=offset)


class Graph:
    """A graph that is being written, new or adopted. A tensor is known by its name."""

    def __init__(self, weight_file: WeightFile, model: onnx.ModelProto | None = None) -> None:
        self._weight_file = weight_file
        self._model = model or helper.make_model(
            helper.make_graph([], "galvan", [], []),
            opset_imports=[
                helper.make_opsetid("", _OPSET),
                helper.make_opsetid("com.microsoft", 1),
            ],
            producer_name="galvan",
            ir_version=10,
        )
        self._graph = self._model.graph
        self._nodes = self._graph.node  # While a loop's body is written, these are its nodes.
        self._name_count = 0
        self._weight_names: set[str] = set()

    def input(self, name: str, length: str) -> str:
        """Declare an input: a vector of integers, whose length is given a name."""
        value = helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [length])
        self._graph.input.append(value)
        return name

    def output(self, name: str, tensor: str) -> None:
        """Declare an output. It is float32, whatever the precision inside the graph."""
        cast = helper.make_node("Cast", [tensor], [name], to=onnx.TensorProto.FLOAT)
        self._graph.node.append(cast)
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(output.name for output in self._graph.output)

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self._new_name(operator)
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> str:
        name = self._new_name("constant")
        self._graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def weight(self, name: str, make_array: MakeArray) -> str:
        if name not in self._weight_names:
            self._weight_names.add(name)
            self._graph.initializer.append(self._weight_file.add(name, make_array))
        return name

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.op("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, tensor: str, *shape: int) -> str:
        """A size of 0 keeps that axis as it is."""
        return self.op("Reshape", tensor, self.constant(shape))

    def columns(self, matrix: str, start: int, end: int) -> str:
        starts = self.constant([start])
        ends = self.constant([end])
        axes = self.constant([1])
        return self.op("Slice", matrix, starts, ends, axes)

    def slice(self, tensor: str, start: str, end: str) -> str:
        """Cut the second axis at two scalar tensors."""
        bounds = self.reshape(start, 1), self.reshape(end, 1)
        return self.op("Slice", tensor, *bounds, self.constant([1]))

    def halves(self, matrix: str) -> list[str]:
        """Split a matrix's columns in two."""
        names = [self._new_name("half"), self._new_name("half")]
        self._nodes.append(helper.make_node("Split", [matrix], names, axis=1, num_outputs=2))
        return names

    def loop(self, count: str, write_body: Callable[[str], str], dtype: DTypeLike) -> str:
        """Stack the results of a body, which is given each index below `count` in turn."""
        index = self._new_name("index")
        goes_on = self._new_name("goes_on")
        body = helper.make_graph([], self._new_name("body"), [], [])
        outer_nodes = self._nodes
        self._nodes = body.node
        result = write_body(index)
        still_goes_on = self.op("Identity", goes_on)
        self._nodes = outer_nodes

        declare = helper.make_tensor_value_info
        body.input.append(declare(index, onnx.TensorProto.INT64, []))
        body.input.append(declare(goes_on, onnx.TensorProto.BOOL, []))
        body.output.append(declare(still_goes_on, onnx.TensorProto.BOOL, []))
        body.output.append(declare(result, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None))
        return self.op("Loop", count, self.constant(True, np.bool_), body=body)

    def activate(self, tensor: str, nonlinearity: Nonlinearity) -> str:
        operator, attributes = OPERATORS[nonlinearity]
        return self.op(operator, tensor, **attributes)

    def save(self, path: Path) -> None:
        path.write_bytes(self._model.SerializeToString())

    def _new_name(self, stem: str) -> str:
        self._name_count += 1
        return f"galvan/{stem}_{self._name_count}"
