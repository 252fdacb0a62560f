"""Finds the passages of a corpus that bear on a query. Nothing heavy is imported until it is needed.

- `corpus`: a corpus and its four retrievers.
- `indexes`: the BM25 index, the embedder and the reranker, and the cache that keeps indexes on disk.
- `words`: text as terms, and the splitting of a question into simpler ones. It has the extern that compares answers.
"""
