"""The same ops in other libraries, each by every route that could be its fastest correct one.

A route must give the op's result on any values, as hwabs does.

Each gets its own copy of the arrays, in its own type, and compiles for the exact shapes.
"""

import pkgutil
from collections.abc import Callable, Sequence

from benchmarks.workload import Array

Routes = dict[str, Callable[[], object]]

PEERS = {
    "torch": "benchmarks.peers.torch_routes:eager",
    "torch.compile": "benchmarks.peers.torch_routes:compiled",
    "jax": "benchmarks.peers.jax_routes:jitted",
    "onnxruntime": "benchmarks.peers.onnx_routes:sessions",
}


def routes(peer: str, op: str, arrays: Sequence[Array]) -> Routes:
    """Calls that take no arguments, named `peer/route`. Empty if the peer lacks the call."""
    found: Routes = pkgutil.resolve_name(PEERS[peer])(op, arrays)
    return {f"{peer}/{name}": call for name, call in found.items()}
