from tests.models.routing.conftest import bundled, cited_qa, here, router, tiny

__all__ = ["bundled", "cited_qa", "here", "router", "tiny"]
