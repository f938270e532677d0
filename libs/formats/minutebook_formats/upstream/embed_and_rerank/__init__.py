"""The embeddings and rerank APIs."""
