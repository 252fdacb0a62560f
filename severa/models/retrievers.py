"""The model that picks a retriever, which a program gets without the user naming one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from severa.lang import tree as t
from severa.lang.program import Program
from severa.runtime.model import Model, Reply, Request

RETRIEVERS = ("bm25", "dense", "reranked", "decomposed")
"""The constructors of `Retriever` in contracts/retrieval.dfy, in lower case and from the cheapest."""


@runtime_checkable
class RetrieverRouter(Protocol):
    """A model, such as a router, that also has a view on which retriever a query needs."""

    def retriever_picker(self) -> Model:
        """The model that names that retriever."""


class _CheapestRetriever:
    """The picker for an agent that has no router."""

    deterministic = False

    def sample(self, request: Request) -> Reply:
        return Reply(RETRIEVERS[0].title())


def picks_retriever(program: Program, method: t.Method) -> bool:
    """Whether a method is the model `PickRetriever` of contracts/retrieval.dfy, or one like it."""
    parameters = [param.name for param in method.params]
    if parameters != ["question", "idf"] or len(method.results) != 1:
        return False
    constructors = program.constructors(method.results[0].type)
    return tuple(name.lower() for name in constructors) == RETRIEVERS


def with_pickers(program: Program, models: Mapping[str, Model]) -> dict[str, Model]:
    """Add a model to pick the retriever, unless the user named one. Their router picks; with none it is always BM25."""
    pickers = [method.name for method in program.methods("model") if picks_retriever(program, method)]
    if not pickers:
        return dict(models)
    routers = [model for model in models.values() if isinstance(model, RetrieverRouter)]
    picker = routers[0].retriever_picker() if routers else _CheapestRetriever()
    return dict.fromkeys(pickers, picker) | dict(models)  # the user's own choice wins
