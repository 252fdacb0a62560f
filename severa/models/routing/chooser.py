"""Decides which retriever and which model a query starts with."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from severa.library.retrieval.words import terms
from severa.models.chat import Chat, Message, Prompt
from severa.models.routing import signals
from severa.models.routing.files import Settings
from severa.models.routing.pairs import Pair, pair_prompt, read_pair
from severa.models.routing.queries import query_and_context
from severa.models.routing.scorer import Scorer
from severa.runtime.model import Request
from severa.runtime.trace import NO_USAGE, Usage

OpenChat = Callable[[str, Path | None], Chat]
"""From a MODEL, and the folder of an adapter for it."""

_REMEMBERED = 1_024
_PARTS_TOKENS = 200
_DECOMPOSE = "Write the two or three simpler questions that must be answered to answer this one, one to a line:\n\n"


@dataclass(frozen=True)
class Choice:
    pair: Pair | None
    why: str
    usage: Usage = NO_USAGE
    """What it took to choose."""


class Chooser:
    """The fine-tuned router if there is one and it names a pair, and otherwise the training-free one."""

    def __init__(self, settings: Settings, open_chat: OpenChat) -> None:
        self.settings, thresholds, tuned = settings, settings.thresholds, settings.tuned
        self._open_chat = open_chat
        self._scorer = Scorer(thresholds.scorer, thresholds.scored_tokens) if thresholds.needs_perplexity else None
        self._tuned = open_chat(tuned.model, Path(tuned.adapter) if tuned.adapter else None) if tuned.model else None
        self._decomposer = open_chat(settings.decomposer, None) if settings.decomposer else None
        self._lock = threading.Lock()
        self._choices: dict[Hashable, Choice] = {}

    def changed(self, **settings: Any) -> Chooser:
        return Chooser(replace(self.settings, **settings), self._open_chat)

    def retriever(self, query: str, idf: float) -> tuple[int, str, Usage]:
        if not terms(query):
            return 0, "the query is empty", NO_USAGE
        tuned = self._ask_tuned(query)
        if tuned.pair:
            return tuned.pair.tier, tuned.why, tuned.usage
        return signals.tier(idf, self.settings.thresholds.idf), f"{tuned.why}average IDF {idf:.2f}", tuned.usage

    def model(self, request: Request) -> tuple[int, str, Usage]:
        query, context = query_and_context(request) if self._tuned or self._scorer else ("", None)
        tuned = self._ask_tuned(query)
        if tuned.pair:
            return tuned.pair.effort, tuned.why, tuned.usage
        untuned = self._once(hash((query, context)), lambda: self._by_perplexity(query, context))
        assert untuned.pair
        return untuned.pair.effort, tuned.why + untuned.why, tuned.usage

    def parts(self, query: str) -> tuple[list[str], Usage]:
        """Simpler questions. If there are none, the retriever takes the question apart by its own rules."""
        if self._decomposer is None:
            return [], NO_USAGE
        said = self._decomposer.complete(Prompt((Message("user", _DECOMPOSE + query),), _PARTS_TOKENS))
        lines = [re.sub(r"^\s*(?:[-*]|\d+[.)])\s", "", line).strip() for line in said.text.splitlines()]
        return [line for line in lines if line and not line.endswith(":") and not said.failure], said.usage

    def _by_perplexity(self, query: str, context: str | None) -> Choice:
        thresholds = self.settings.thresholds.perplexity
        if self._scorer is None:
            return Choice(Pair(0, len(thresholds)), "where every call starts")
        perplexity = measured_perplexity(self._scorer, query, context)
        return Choice(Pair(0, signals.effort(perplexity, thresholds)), f"perplexity {perplexity:.1f}")

    def _ask_tuned(self, query: str) -> Choice:
        def ask(chat: Chat) -> Choice:
            said = chat.complete(pair_prompt(query))
            pair = None if said.failure else read_pair(said.text, self.settings)
            return Choice(pair, "the tuned router" if pair else "the tuned router named no pair; ", said.usage)

        chat = self._tuned
        return self._once(query, lambda: ask(chat)) if chat and terms(query) else Choice(None, "")

    def _once(self, key: Hashable, choose: Callable[[], Choice]) -> Choice:
        """A run needs one choice for its retriever, its model and each retry. Only the first pays for it."""
        if known := self._choices.get(key):
            return known
        choice = choose()
        with self._lock:
            self._choices[key] = replace(choice, usage=NO_USAGE)
            if len(self._choices) > _REMEMBERED:
                del self._choices[next(iter(self._choices))]
        return choice


def measured_perplexity(scorer: Scorer, query: str, context: str | None) -> float:
    """Where a method takes no context, its query is measured."""
    return scorer.perplexity("", query) if context is None else scorer.perplexity(query, context)
