"""Converts an adopted graph to float16, as far as that is safe without knowing what it computes.

Only products with a weight matrix are converted, which is where a GPU gains. The rest stays in
float32: a sum of squares overflows in float16, and a rotary angle loses its fraction.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# A smaller matrix gains nothing, and may hold rotary frequencies.
_MIN_SIDE = 16


def halve_linear_layers(model: onnx.ModelProto) -> None:
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    halved: dict[str, str] = {}
    nodes = []
    for node in graph.node:
        weight = weights.get(node.input[1]) if node.op_type in ("MatMul", "Gemm") else None
        if weight is None or not _is_weight_matrix(weight):
            nodes.append(node)
            continue
        for index, name in enumerate(node.input):
            if name and name not in halved:
                halved[name] = f"float16/{name}"
                if name in weights:
                    values = numpy_helper.to_array(weights[name]).astype(np.float16)
                    graph.initializer.append(numpy_helper.from_array(values, halved[name]))
                else:
                    nodes.append(_cast(name, halved[name], TensorProto.FLOAT16))
            node.input[index] = halved.get(name, name)
        result = node.output[0]
        node.output[0] = f"float16/result/{result}"
        nodes += [node, _cast(node.output[0], result, TensorProto.FLOAT)]
    unused = halved.keys() - _names_read(graph, nodes)
    del graph.node[:]
    graph.node.extend(nodes)
    for values_list in (graph.initializer, graph.input):
        for index in reversed(range(len(values_list))):
            if values_list[index].name in unused & weights.keys():
                del values_list[index]


def _is_weight_matrix(tensor: TensorProto) -> bool:
    is_matrix = len(tensor.dims) == 2 and min(tensor.dims) >= _MIN_SIDE
    return is_matrix and tensor.data_type == TensorProto.FLOAT


def _cast(source: str, target: str, data_type: int) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], to=data_type)


def _names_read(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> set[str]:
    """A branch or a loop's body may read a weight of the graph around it."""
    names = {output.name for output in graph.output}
    for node in nodes:
        names.update(node.input)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                names |= _names_read(attribute.g, list(attribute.g.node))
    return names
