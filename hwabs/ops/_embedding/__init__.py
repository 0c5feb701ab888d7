"""Table look-ups and the pooling of bags: sparse_embedding, pooling and embedding_pooling."""
