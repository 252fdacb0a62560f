"""What a router reads in a call of a model method."""

from __future__ import annotations

from collections.abc import Iterator

from severa.lang import tree as t
from severa.lang.program import Program
from severa.lang.types import STRING
from severa.models.prompting.framing import SYSTEM_PARAMETERS
from severa.models.routing import RETRIEVERS
from severa.runtime.model import Request
from severa.runtime.public import to_json

_QUERIES = ("question", "query")


def picks_retriever(program: Program, method: t.Method) -> bool:
    """Whether it is the model `PickRetriever` of contracts/retrieval.dfy, or one like it."""
    if [param.name for param in method.params] != ["question", "idf"] or len(method.results) != 1:
        return False
    return tuple(name.lower() for name in program.constructors(method.results[0].type)) == RETRIEVERS


def query_and_context(request: Request) -> tuple[str, str | None]:
    """The query is the string called `question` or `query`, or else the first. The context is all other text.

    Instructions are neither. The context is None if the method has no parameter that could hold one.
    """
    pairs = zip(request.model.params, request.args, strict=True)
    given = {param: value for param, value in pairs if param.name not in SYSTEM_PARAMETERS}
    strings = sorted((param for param in given if param.type == STRING), key=lambda param: param.name not in _QUERIES)
    query = given.pop(strings[0]) if strings else ""
    others = [to_json(value) for param, value in given.items() if param.type.name not in ("int", "nat", "real", "bool")]
    return query, "\n".join(_texts(others)) if others else None


def _texts(form: object) -> Iterator[str]:
    if isinstance(form, str):
        yield form
    elif isinstance(form, dict):
        yield from _texts([value for name, value in form.items() if name not in ("id", "kind")])
    elif isinstance(form, list):
        for item in form:
            yield from _texts(item)
