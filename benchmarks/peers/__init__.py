"""The same ops in other libraries, each by every route that could be its fastest correct one.

A route must give the op's result on any values, as hwabs does. That rules out pooling as a product
with the mask (a NaN in a padded slot spreads) and segsum as a difference of prefix sums (one -inf,
or one large step, ruins all that follow). Peers are spared one check that hwabs makes:
`embedding_pooling` is given no id past the table.

Each gets its own copy of the arrays, in its own type, and compiles for the exact shapes.
"""

import pkgutil
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.cases import Array

Routes = dict[str, Callable[[], object]]

EPS = float(np.float32(1e-5))  # ONNX holds it as a float32, which would show in float64 results
PEERS = {
    "torch": "benchmarks.peers.torch_routes:eager",
    "torch.compile": "benchmarks.peers.torch_routes:compiled",
    "jax": "benchmarks.peers.jax_routes:jitted",
    "onnxruntime": "benchmarks.peers.onnx_routes:sessions",
}


def routes(peer: str, op: str, arrays: Sequence[Array]) -> Routes:
    """Calls that take no arguments, named `peer/route`. Empty if the peer lacks the dtype."""
    found: Routes = pkgutil.resolve_name(PEERS[peer])(op, arrays)
    return {f"{peer}/{name}": call for name, call in found.items()}
