"""A task's scenario as text for a model, and a scripted customer who needs no model."""

from __future__ import annotations

import re
from collections.abc import Callable

from severa.domains.tau2.files import Instructions, Scenario

_PATIENCE = 3
"""How many messages in a row the customer answers without being asked to confirm something."""
_ASKS_CONSENT = re.compile(
    r"\(yes/no\)|\bdo you (confirm|agree)|\b(reply|answer|type|say|confirm)( with)?\W+yes\b"
    r"|\b((shall|should|may|can) I|(like|want) (me )?to) (proceed|go ahead)",
    re.I,
)
_ASKS_IDENTITY = re.compile(r"\b(e-?mail|zip|user[ _]?id|your (full )?name|identity|authenticat|verify you)", re.I)
_ASKS_REASON = re.compile(r"\b(reason|why)\b", re.I)
_AS_OBJECT = r"\b(to|for|with|from|of|gives?|tells?|asks?|offers?|helps?|charges?|refunds?|lets?) you\b"
_FIRST_PERSON = (
    (r"\byour? name\b", "my name"),
    (r"\byou(?: are|['’]re)\b", "I am"),  # noqa: RUF001
    (r"\byou were\b", "I was"),
    (r"\byourself\b", "myself"),
    (r"\byours\b", "mine"),
    (r"\byour\b", "my"),
    (_AS_OBJECT, r"\1 me"),
    (r"\byou\b", "I"),
)


def scenario_text(scenario: Scenario) -> str:
    """Return the brief for a model that plays the customer."""
    instructions = _instructions(scenario)
    parts = {
        "Your character": scenario.persona,
        "Why you are calling": instructions.reason_for_call,
        "What you know": instructions.known_info,
        "What you do not know": instructions.unknown_info,
        "How you behave": instructions.task_instructions,
    }
    return "\n\n".join(f"{heading}: {text.strip()}" for heading, text in parts.items() if text)


class ScriptedCustomer:
    """A customer who tells the whole scenario at once, gives their identity, and says yes when asked to confirm.

    It never sees the reference calls, for then its yes and no would lead an agent to the answer.
    """

    def __init__(self, scenario: Scenario, transferred: Callable[[], bool]) -> None:
        instructions = _instructions(scenario)
        self._wish = _first_person(f"{instructions.reason_for_call}\n{instructions.task_instructions or ''}")
        self._identity = _first_person(instructions.known_info or instructions.reason_for_call)
        self._transferred = transferred
        self._opened = False
        self._introduced = False
        self._patience = _PATIENCE

    def reply(self, said: str) -> str | None:
        if not self._opened:
            self._opened = True
            return self._wish
        if self._transferred():
            return None
        if _ASKS_CONSENT.search(said):
            self._patience = _PATIENCE
            return "Yes."
        self._patience -= 1
        if self._patience < 0:
            return None
        if not self._introduced or ("?" in said and _ASKS_IDENTITY.search(said)):
            self._introduced = True
            return self._identity
        if "?" in said and _ASKS_REASON.search(said):
            return self._wish
        return "I have nothing to add. Please finish whatever is left of my request."


def _instructions(scenario: Scenario) -> Instructions:
    instructions = scenario.instructions
    return Instructions(reason_for_call=instructions) if isinstance(instructions, str) else instructions


def _first_person(text: str) -> str:
    """Turn a scenario, which addresses the customer, into the customer's own words.

    >>> _first_person("You are Ann. Your order was never sent to you.")
    'I am Ann. My order was never sent to me.'
    """
    for pattern, replacement in _FIRST_PERSON:
        text = re.sub(pattern, replacement, text, flags=re.I)
    return re.sub(r"(^|[.!?]\s+|\n)my\b", r"\1My", text.strip())
