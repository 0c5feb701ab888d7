"""The built-in ops."""

from hwabs.ops._embedding.definitions import EmbeddingPooling, Pooling, SparseEmbedding
from hwabs.ops._functions import (
    embedding_pooling,
    layer_norm,
    norm_ce,
    normalize,
    pooling,
    segsum,
    sparse_embedding,
)
from hwabs.ops._norms.definitions import LayerNorm, Normalize, NormCE
from hwabs.ops._segsum.definition import Segsum
from hwabs.protocols import Op

__all__ = [
    "embedding_pooling",
    "layer_norm",
    "norm_ce",
    "normalize",
    "pooling",
    "segsum",
    "sparse_embedding",
]


def _built_in() -> list[Op]:
    return [
        LayerNorm(),
        NormCE(),
        Normalize(),
        Segsum(),
        SparseEmbedding(),
        Pooling(),
        EmbeddingPooling(),
    ]
