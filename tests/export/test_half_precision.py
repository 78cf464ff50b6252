"""float16 for graphs that Galvan did not write."""

import numpy as np
from numpy.testing import assert_allclose
from onnx import TensorProto, checker, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

from galvan_export.graph.half_precision import halve_linear_layers

RMS_NORM_AND_ANGLES = """
    <ir_version: 10, opset_import: ["": 17]>
    layer (float[2, 32] x, float[2, 1] positions) => (float[2, 32] y) {
        squares = Mul(x, x)
        mean = ReduceMean<axes = [1]>(squares)
        root = Sqrt(mean)
        normed = Div(x, root)
        projected = MatMul(normed, weight)
        biased = Gemm(normed, weight, bias)
        sum = Add(projected, biased)
        angles = MatMul(positions, frequencies)
        cosines = Cos(angles)
        y = Mul(sum, cosines)
    }
"""


def test_norms_and_angles_stay_in_float32():
    """onnx's reference really computes in float16, which ONNX Runtime on a CPU does not."""
    random = np.random.default_rng(0)
    model = parser.parse_model(RMS_NORM_AND_ANGLES)
    for name, shape in {"weight": (32, 32), "bias": (32,), "frequencies": (1, 32)}.items():
        values = random.uniform(-0.5, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    feed = {
        "x": random.normal(0, 1000, (2, 32)).astype(np.float32),
        "positions": np.array([[4097], [8191]], np.float32),
    }
    (expected,) = ReferenceEvaluator(model).run(None, feed)

    halve_linear_layers(model)
    checker.check_model(model, full_check=True)
    assert_allclose(ReferenceEvaluator(model).run(None, feed)[0], expected, atol=0.01)
    types = {tuple(tensor.dims): tensor.data_type for tensor in model.graph.initializer}
    assert len(model.graph.initializer) == 3
    assert (types[32, 32], types[1, 32]) == (TensorProto.FLOAT16, TensorProto.FLOAT)
