"""What the shop's agent does with each answer to its summary, when its model only ever proposes the write."""

import json
from pathlib import Path

import pytest

from severa.api.replaying import open_contract
from severa.conversations.conversation import Conversation
from severa.models.chat import Call
from tests.support import ROOT, Scripted

ROWS = [json.loads(line) for line in Path(__file__).with_name("answers.jsonl").read_text(encoding="utf-8").splitlines()]
SHOP, CANCEL = open_contract(ROOT / "programs" / "shop" / "agent.dfy"), Call("cancel", '{"id": 7}')
QUESTION = "Please answer only yes or no. Shall I do this?\n- Cancel order: 7\n"


def moves_after(*answers):
    """The agent's move after each answer, and how often its model was asked in all."""
    model = Scripted({"kind": "cancel", "id": 7})
    talk, moves = Conversation(SHOP, {"Llm": model}), []
    talk.hear("Cancel order 7. I am kim@example.com.")
    for reply in "[7, 12]", "pending":
        talk.step()
        talk.receive(reply)
    assert "Cancel order: 7" in talk.step().move
    for answer in answers:
        talk.hear(answer)
        moves.append(talk.step().move)
    return moves, len(model.requests)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["answer"])
def test_a_yes_releases_the_write_and_anything_else_goes_to_the_model(row):
    assert moves_after(row["answer"]) == (([CANCEL], 1) if row["yes"] else ([QUESTION], 2))


def test_a_yes_to_the_short_question_releases_the_write():
    assert moves_after("Yes, I hate that lamp.", "yes")[0] == [QUESTION, CANCEL]


@pytest.mark.parametrize("answers", [["No, thanks."], ["Hmm", "Nein"]])
def test_a_plain_no_ends_the_matter(answers):
    *_, closing, after = moves_after(*answers, "Yes")[0]
    assert closing.startswith("All right, I have not done that.")
    assert after.startswith("Please check the details.")
