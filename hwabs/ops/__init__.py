"""The built-in ops."""

from hwabs.ops.embedding import EmbeddingPooling, Pooling, SparseEmbedding
from hwabs.ops.norms import LayerNorm, Normalize, NormCE
from hwabs.ops.segsum import Segsum
from hwabs.protocols import Op

BUILT_IN: tuple[Op, ...] = (
    LayerNorm(),
    NormCE(),
    Normalize(),
    Segsum(),
    SparseEmbedding(),
    Pooling(),
    EmbeddingPooling(),
)
