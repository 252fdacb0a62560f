"""Decides which retriever and which model a query starts with.

The training-free router goes by thresholds: a rare query needs less retrieval, and a predictable context less effort.
The fine-tuned router is a small language model that names a retriever and a model together.
"""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from severa.errors import ModelError
from severa.lang.types import STRING
from severa.library.retrieval.words import terms
from severa.models.chat import Chat, Message, Prompt
from severa.models.local.chat import locate, require_installed
from severa.models.prompting.framing import SYSTEM_PARAMETERS
from severa.models.routing.files import RouterSettings
from severa.models.secrets import scrub
from severa.precision import default_device, fastest_type
from severa.runtime.model import Request, describe_error
from severa.runtime.public import to_json
from severa.runtime.trace import NO_USAGE, Usage

ChatOpener = Callable[[str, Path | None], Chat]
"""Opens a MODEL, with the adapter in a folder if one is given."""

_MAX_REMEMBERED = 1_024
_QUERY_PARAMETERS = ("question", "query")
_MAX_QUERY_CHARACTERS = 500
_PAIR_TOKENS = 16
_DECOMPOSE_TOKENS = 200
_DECOMPOSE = "Write the two or three simpler questions that must be answered to answer this one, one to a line:\n\n"
_LIST_MARKER = re.compile(r"^\s*(?:[-*]|\d+[.)])\s")
_SCALAR_TYPES = ("int", "nat", "real", "bool")

_MAX_CHARACTERS_PER_TOKEN = 20  # so that a long context is not tokenized in vain
_MAX_EXPONENT = 700  # a little above this, `math.exp` overflows
_scorer_lock = threading.Lock()


class RoutingPair(NamedTuple):
    """A retriever with a model, as their places in the router's lists, from 0."""

    tier: int
    effort: int

    def __repr__(self) -> str:
        # The keys of a router fit's stored runs hold this text, so it must not follow the class's name.
        return f"Pair(tier={self.tier!r}, effort={self.effort!r})"


class RoutingChoice(NamedTuple):
    """Where a query starts in one of the router's lists."""

    place: int
    why: str
    usage: Usage = NO_USAGE
    """What it took to choose."""


@dataclass(frozen=True)
class _PairChoice:
    """What one of the two routers chose. The fine-tuned one may name no pair."""

    pair: RoutingPair | None
    why: str
    usage: Usage = NO_USAGE


class RouteChooser:
    """Chooses by the fine-tuned router if there is one and it names a pair, and otherwise by the thresholds."""

    def __init__(self, settings: RouterSettings, open_chat: ChatOpener) -> None:
        self.settings = settings
        self._open_chat = open_chat
        self._scorer = None
        if settings.thresholds.needs_perplexity:
            self._scorer = PerplexityScorer(settings.thresholds.scorer, settings.thresholds.scored_tokens)
        self._tuned = None
        if settings.tuned.model:
            adapter = Path(settings.tuned.adapter) if settings.tuned.adapter else None
            self._tuned = open_chat(settings.tuned.model, adapter)
        self._decomposer = open_chat(settings.decomposer, None) if settings.decomposer else None
        self._lock = threading.Lock()
        self._remembered: dict[Hashable, _PairChoice] = {}

    def changed(self, **settings: Any) -> RouteChooser:
        """A new chooser, with these settings in place of its own."""
        return RouteChooser(self.settings.changed(**settings), self._open_chat)

    def retriever(self, query: str, idf: float) -> RoutingChoice:
        """Choose a retriever for a query whose words have this average IDF."""
        if not terms(query):
            return RoutingChoice(0, "the query is empty")
        tuned = self._ask_tuned(query)
        if tuned.pair:
            return RoutingChoice(tuned.pair.tier, tuned.why, tuned.usage)
        tier = retriever_tier(idf, self.settings.thresholds.idf)
        return RoutingChoice(tier, f"{tuned.why}average IDF {idf:.2f}", tuned.usage)

    def model(self, request: Request) -> RoutingChoice:
        """Choose the model that is asked first."""
        query, context = "", None
        if self._tuned or self._scorer:  # otherwise every call starts alike, and its text need not be read
            query, context = query_and_context(request)
        tuned = self._ask_tuned(query)
        if tuned.pair:
            return RoutingChoice(tuned.pair.effort, tuned.why, tuned.usage)
        # The key is a hash, so that no long context is kept.
        untuned = self._once(hash((query, context)), lambda: self._by_perplexity(query, context))
        assert untuned.pair
        return RoutingChoice(untuned.pair.effort, tuned.why + untuned.why, tuned.usage)

    def decompose(self, query: str) -> tuple[list[str], Usage]:
        """Ask for simpler questions. If there are none, the retriever takes the query apart by its own rules."""
        if self._decomposer is None:
            return [], NO_USAGE
        question = Message("user", _DECOMPOSE + query)
        completion = self._decomposer.complete(Prompt((question,), max_tokens=_DECOMPOSE_TOKENS))
        if completion.failure:
            return [], completion.usage
        # Without their bullets or numbers, and without a line that only introduces the others.
        lines = [_LIST_MARKER.sub("", line).strip() for line in completion.text.splitlines()]
        return [line for line in lines if line and not line.endswith(":")], completion.usage

    def _by_perplexity(self, query: str, context: str | None) -> _PairChoice:
        thresholds = self.settings.thresholds.perplexity
        if self._scorer is None:  # every threshold is below 1, and so below any perplexity
            return _PairChoice(RoutingPair(tier=0, effort=len(thresholds)), "where every call starts")
        perplexity = measured_perplexity(self._scorer, query, context)
        effort = model_effort(perplexity, thresholds)
        return _PairChoice(RoutingPair(tier=0, effort=effort), f"perplexity {perplexity:.1f}")

    def _ask_tuned(self, query: str) -> _PairChoice:
        chat = self._tuned
        if not chat or not terms(query):
            return _PairChoice(None, "")

        def ask() -> _PairChoice:
            completion = chat.complete(pair_prompt(query))
            pair = None if completion.failure else read_pair(completion.text, self.settings)
            why = "the tuned router" if pair else "the tuned router named no pair; "
            return _PairChoice(pair, why, completion.usage)

        return self._once(query, ask)

    def _once(self, key: Hashable, choose: Callable[[], _PairChoice]) -> _PairChoice:
        """Remember a choice. A run needs it for its retriever, its model and each retry, and only the first pays."""
        if known := self._remembered.get(key):
            return known
        choice = choose()
        with self._lock:
            self._remembered[key] = replace(choice, usage=NO_USAGE)
            if len(self._remembered) > _MAX_REMEMBERED:
                oldest = next(iter(self._remembered))
                del self._remembered[oldest]
        return choice


# The training-free router


def retriever_tier(average_idf: float, thresholds: Sequence[float]) -> int:
    """The retriever's place in its list: one step up for each threshold that the query's IDF falls short of."""
    return sum(threshold > average_idf for threshold in thresholds)


def model_effort(perplexity: float, thresholds: Sequence[float]) -> int:
    """The model's place in its list: one step up for each threshold that the context's perplexity passes."""
    return sum(threshold < perplexity for threshold in thresholds)


def measured_perplexity(scorer: PerplexityScorer, query: str, context: str | None) -> float:
    """The perplexity of the context given the query. Where a method takes no context, its query is measured."""
    return scorer.perplexity("", query) if context is None else scorer.perplexity(query, context)


class PerplexityScorer:
    """An `hf:` model that reads the last `tokens` tokens of a query, and scores the first `tokens` of its context."""

    def __init__(self, source: str, tokens: int) -> None:
        require_installed(f"the scorer `{source}`", "torch", "transformers")
        self.source = source
        self.tokens = tokens
        self._place, self._version = locate(source.removeprefix("hf:"), Path())

    def perplexity(self, query: str, context: str) -> float:
        """The context's perplexity after the query. It is safe to call from many threads."""
        try:
            with _scorer_lock:
                return perplexity(self._losses(query, context) if context.strip() else [])
        except Exception as error:
            raise ModelError(f"the scorer `{self.source}` cannot be run: {scrub(describe_error(error))}") from None

    def _losses(self, query: str, context: str) -> list[float]:
        """The negative log-likelihood of each scored token."""
        import torch

        model, tokenizer = _load_scorer(self._place, self._version)
        # The query and the context each get at most half of the model's window.
        window = getattr(model.config, "max_position_embeddings", 2 * self.tokens)
        max_tokens = min(self.tokens, window // 2)
        max_characters = max_tokens * _MAX_CHARACTERS_PER_TOKEN
        texts = [f"{query[-max_characters:]}\n", context[:max_characters]]
        given, scored = tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        given = given[-max_tokens:]
        scored = scored[:max_tokens]
        with torch.inference_mode():
            tokens = torch.tensor([given + scored], device=model.device)
            # Each token is predicted from the position before it, so the last is never read.
            output = model(tokens[:, :-1], logits_to_keep=len(scored), use_cache=False)
            logits = output.logits[0, -len(scored) :].float()
            targets = tokens[0, len(given) :]
            losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
        return list(losses.tolist())


def perplexity(losses: Sequence[float]) -> float:
    """The perplexity of a text, from each token's negative log-likelihood. An empty one is as hard as can be."""
    mean = math.fsum(losses) / len(losses) if losses else math.inf
    return math.exp(mean) if mean < _MAX_EXPONENT else math.inf


@cache
def _load_scorer(place: str, version: str) -> tuple[Any, Any]:
    """The model and its tokenizer. `version` is only part of the key, so that changed files are read again."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    device = default_device()
    model = AutoModelForCausalLM.from_pretrained(place, dtype=fastest_type(device), trust_remote_code=False)
    return model.to(device).eval(), AutoTokenizer.from_pretrained(place, trust_remote_code=False)


# The fine-tuned router


def pair_prompt(query: str) -> Prompt:
    """The fine-tuned router's prompt.

    It is short and lists no choices: its length is the router's latency, and tuning teaches the rest.
    """
    question = Message("user", query[:_MAX_QUERY_CHARACTERS])
    return Prompt((question,), max_tokens=_PAIR_TOKENS, sampling={"temperature": 0})


def pair_text(pair: RoutingPair) -> str:
    """Write a pair as the fine-tuned router does: a letter for the retriever, and a digit for the model.

    >>> pair_text(RoutingPair(2, 0))
    'C1'
    """
    return f"{chr(ord('A') + pair.tier)}{pair.effort + 1}"


def read_pair(text: str, settings: RouterSettings) -> RoutingPair | None:
    """Read what `pair_text` wrote. None if the text is not one of this router's pairs."""
    found = re.fullmatch(r"([A-Z]) ?([1-9])\.?", text.strip().upper())
    if not found:
        return None
    letter, digit = found.groups()
    pair = RoutingPair(tier=ord(letter) - ord("A"), effort=int(digit) - 1)
    exists = pair.tier < len(settings.retrievers) and pair.effort < len(settings.models)
    return pair if exists else None


# What a router reads in a request


def query_and_context(request: Request) -> tuple[str, str | None]:
    """Split a request's text into a query and its context.

    The query is the string called `question` or `query`, or else the first. The context is all other text, and is None
    if the method has no parameter that could hold any. Instructions are neither.
    """
    arguments = zip(request.model.params, request.args, strict=True)
    given = {param: value for param, value in arguments if param.name not in SYSTEM_PARAMETERS}
    strings = [param for param in given if param.type == STRING]
    candidates = [param for param in strings if param.name in _QUERY_PARAMETERS] or strings
    query = given.pop(candidates[0]) if candidates else ""
    others = [to_json(value) for param, value in given.items() if param.type.name not in _SCALAR_TYPES]
    context = "\n".join(_texts(others)) if others else None
    return query, context


def _texts(form: object) -> Iterator[str]:
    """Yield the strings in a JSON value, but for ids and the names of constructors."""
    if isinstance(form, str):
        yield form
    elif isinstance(form, dict):
        yield from _texts([value for name, value in form.items() if name not in ("id", "kind")])
    elif isinstance(form, list):
        for item in form:
            yield from _texts(item)
