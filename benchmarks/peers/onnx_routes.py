"""The ops as ONNX graphs, in ONNX's text form, run by ONNX Runtime."""

from collections.abc import Sequence
from functools import partial
from string import Template

import onnx
import onnxruntime
import torch

from benchmarks.cases import Array
from benchmarks.peers import EPS, Routes

_TYPES = {"float32": "float", "float64": "double"}

_CONSTANTS = """
    last = Constant<value = int64[1] {-1}>()
    slots = Constant<value = int64[1] {-2}>()
    zero = Constant<value = float {0}>()
"""
_MASKED_MEAN = """
    no_id = CastLike(zero, ids)
    has_id = Greater(ids, no_id)
    filled = Unsqueeze(has_id, last)
    wide = Cast<to = $wide>(values)
    nothing = Cast<to = $wide>(zero)
    kept = Where(filled, wide, nothing)
    total = ReduceSum<keepdims = 0>(kept, slots)
    ones = Cast<to = $wide>(filled)
    count = ReduceSum<keepdims = 0>(ones, slots)
    one = Exp(nothing)
    divisor = Max(count, one)
    mean = Div(total, divisor)
    y = CastLike(mean, values)
"""
# For each op: its inputs, its outputs, and the nodes between them.
_GRAPHS = {
    "layer_norm": ("x scale bias", "y", "y = LayerNormalization<epsilon = $eps>(x, scale, bias)"),
    "norm_ce": (
        "x scale bias",
        "y mean inv_std",
        "y, mean, inv_std = LayerNormalization<epsilon = $eps>(x, scale, bias)",
    ),
    "normalize": (
        "x mean variance scale bias",
        "y inv_std",
        """
        tiny = Constant<value = float {$eps}>()
        eps = Cast<to = $wide>(tiny)
        padded = Add(variance, eps)
        std = Sqrt(padded)
        inv_std = Reciprocal(std)
        centre = Unsqueeze(mean, last)
        factor = Unsqueeze(inv_std, last)
        wide = Cast<to = $wide>(x)
        wide_scale = Cast<to = $wide>(scale)
        wide_bias = Cast<to = $wide>(bias)
        centred = Sub(wide, centre)
        normal = Mul(centred, factor)
        scaled = Mul(normal, wide_scale)
        shifted = Add(scaled, wide_bias)
        y = CastLike(shifted, x)
        """,
    ),
    "segsum": (
        "x",
        "y",
        """
        wide = Cast<to = $wide>(x)
        column = Unsqueeze(wide, last)
        length = Shape<start = -1>(x)
        square = Expand(column, length)
        below = Squeeze(last)
        steps = Trilu<upper = 0>(square, below)
        down = Squeeze(slots)
        sums = CumSum(steps, down)
        decays = Exp(sums)
        lower = Trilu<upper = 0>(decays)
        y = CastLike(lower, x)
        """,
    ),
    "sparse_embedding": (
        "table ids",
        "y",
        """
        first = CastLike(zero, ids)
        rows = Shape<end = 1>(table)
        last_row = Add(rows, last)
        bound = CastLike(last_row, ids)
        not_above = Min(ids, bound)
        clipped = Max(not_above, first)
        unchanged = Equal(clipped, ids)
        inside = Unsqueeze(unchanged, last)
        found = Gather(table, clipped)
        nothing = CastLike(zero, table)
        y = Where(inside, found, nothing)
        """,
    ),
    "pooling": ("values ids", "y", _MASKED_MEAN),
    "embedding_pooling": ("table ids", "y", "values = Gather(table, ids)" + _MASKED_MEAN),
}


def sessions(op: str, arrays: Sequence[Array]) -> Routes:
    dtype = arrays[0].dtype.name
    # Its CPU kernels lack bfloat16, and LayerNormalization's statistics are float32 at best.
    if dtype == "bfloat16" or (op, dtype) == ("norm_ce", "float64"):
        return {}
    inputs, outputs, nodes = _GRAPHS[op]
    feed = {name: array.copy() for name, array in zip(inputs.split(), arrays, strict=True)}
    wide = onnx.TensorProto.DOUBLE if dtype == "float64" else onnx.TensorProto.FLOAT
    body = Template(_CONSTANTS + nodes).substitute(eps=f"{EPS:.25f}", wide=wide)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> {op} ({_declare(feed)}) => () {{ {body} }}'
    )
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs.split()))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # its own default ignores CPU affinity
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return {"graph": partial(session.run, outputs.split(), feed)}


def _declare(feed: dict[str, Array]) -> str:
    return ", ".join(
        f"{_TYPES.get(array.dtype.name, array.dtype.name)}{list(array.shape)} {name}"
        for name, array in feed.items()
    )
