"""The built-in ops. Each family's module has its definitions and their public functions."""

from hwabs.ops import _embedding, _norms, _segsum
from hwabs.ops._embedding import embedding_pooling, pooling, sparse_embedding
from hwabs.ops._norms import layer_norm, norm_ce, normalize
from hwabs.ops._segsum import segsum

__all__ = [
    "embedding_pooling",
    "layer_norm",
    "norm_ce",
    "normalize",
    "pooling",
    "segsum",
    "sparse_embedding",
]

# In the order in which commands and reports list them.
_BUILT_IN = (
    _norms.LayerNorm(),
    _norms.NormCE(),
    _norms.Normalize(),
    _segsum.Segsum(),
    _embedding.SparseEmbedding(),
    _embedding.Pooling(),
    _embedding.EmbeddingPooling(),
)
