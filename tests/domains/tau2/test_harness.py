"""The adapter's stand-in for an empty message is held to the contract."""

import pytest

from severa.conversations.conversation import Conversation
from severa.domains.tau2.harness import sendable
from severa.errors import ContractError
from severa.runtime.machine import Machine
from tests.support import program_of

SILENT = """
datatype Action = Say(text: string)
datatype Outcome = Heard(text: string)
datatype Event = Event(action: Action, outcome: Outcome)
method {:agent} Step(history: seq<Event>) returns (a: Action)
  ensures '%s' !in a.text
{ a := Say(""); }
"""


def silent(forbidden):
    conversation = Conversation(Machine(program_of(SILENT % forbidden)), {})
    return conversation, conversation.step().move


def test_the_stand_in_is_sent_and_recorded_where_it_is_allowed():
    conversation, said = silent("!")
    assert sendable(conversation, said) == "..."
    conversation.hear("Hello?")
    assert [event.action.text for event in conversation.history] == ["..."]


def test_it_is_never_sent_against_the_contract():
    with pytest.raises(ContractError, match="in its place breaks"):
        sendable(*silent("."))
