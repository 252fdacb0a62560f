"""`router:FILE`: a MODEL that picks, for each call, one of several models and retrievers."""

ROUTER = "router:"
RETRIEVERS = ("bm25", "dense", "reranked", "decomposed")
