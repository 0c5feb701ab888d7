"""An op as an ONNX graph, run by ONNX Runtime.

A workload writes its nodes in ONNX's text form. They read the op's arrays by name, and define its
results by name, or `y` if it has only one. They may use the constants below, `$wide` for the type
that sums are kept in, and `$name` for the value of an attribute.
"""

from collections.abc import Sequence
from functools import partial
from string import Template

import onnx
import onnxruntime
import torch

from benchmarks.families import workload_of
from benchmarks.peers import Routes
from benchmarks.schemas import SCHEMAS, declaration_of
from benchmarks.workload import Array

_TYPES = {"float32": "float", "float64": "double"}

_CONSTANTS = """
    last = Constant<value = int64[1] {-1}>()
    second_last = Constant<value = int64[1] {-2}>()
    zero = Constant<value = float {0}>()
"""


def sessions(op: str, arrays: Sequence[Array]) -> Routes:
    dtype = arrays[0].dtype.name
    schema, workload = SCHEMAS[op], workload_of(op)
    nodes = workload.onnx_nodes(op, dtype)
    if nodes is None or dtype == "bfloat16":  # its CPU kernels lack bfloat16
        return {}
    feed = {name: array.copy() for name, array in zip(schema.arrays, arrays, strict=False)}
    outputs = list(getattr(declaration_of(op).results, "_fields", ["y"]))
    wide = onnx.TensorProto.DOUBLE if dtype == "float64" else onnx.TensorProto.FLOAT
    attributes = {
        name: f"{value:.25f}" if isinstance(value, float) else value
        for name, value in {**schema.defaults, **workload.peer_attributes}.items()
    }
    body = Template(_CONSTANTS + nodes).substitute(attributes, wide=wide)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> {op} ({_declare(feed)}) => () {{ {body} }}'
    )
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # its own default ignores CPU affinity
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return {"graph": partial(session.run, outputs, feed)}


def _declare(feed: dict[str, Array]) -> str:
    return ", ".join(
        f"{_TYPES.get(array.dtype.name, array.dtype.name)}{list(array.shape)} {name}"
        for name, array in feed.items()
    )
