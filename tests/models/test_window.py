import json
import random

import pytest

from severa.models.chat import OVERFULL, Call, Completion, Message
from severa.models.prompting.language import LanguageModel
from severa.models.prompting.window import NoRoomError, ever_shorter, shortened, size
from tests.models.server import heard, machine, samples


class Narrow:
    """A model whose context holds so many characters."""

    def __init__(self, room, *replies):
        self.room, self.replies, self.seen, self.refused = room, list(replies), [], 0

    def complete(self, prompt):
        if size(prompt.messages) > self.room:
            self.refused += 1
            return Completion(failure=OVERFULL, final=True)
        self.seen.append(prompt.messages)
        return Completion(self.replies.pop(0) if self.replies else "Hi.")


def step(model, history):
    return machine("desk").run({"history": history}, {"Llm": model})


def looked_up(number, length):
    return [
        Message("assistant", "", Call("LookUp", f'{{"id": {number}}}')),
        Message("tool", f"{number}:" + "x" * length),
    ]


def test_old_replies_of_tools_are_shortened_before_anything_is_dropped():
    turns = [Message("user", "Help."), *(message for number in range(5) for message in looked_up(number, 2000))]
    shown = shortened(turns, size(turns) - 2000)
    assert [len(message.text) for message in shown if message.role == "tool"] == [240, 240, 2002, 2002, 2002]
    assert [message.call for message in shown] == [message.call for message in turns]


def test_the_request_after_a_greeting_and_the_latest_words_outlast_the_rest():
    talk = [Message(role, f"{role} {number} " * 9) for number in range(9) for role in ("assistant", "user")]
    turns = [Message("user", "Hi"), *talk, *looked_up(1, 50), *looked_up(2, 50)]
    kept = [message for message in shortened(turns, 0) if message in turns]
    assert kept == [turns[0], talk[1], talk[-1], *looked_up(2, 50)]


@pytest.mark.parametrize("seed", range(20))
def test_any_conversation_shrinks_in_order_and_keeps_calls_with_their_results(seed):
    chance, turns = random.Random(seed), [Message("user", "Please cancel my order, number 7.")]
    for number in range(chance.randrange(60)):
        length = chance.choice([0, 30, 300, 30_000])
        speech = [Message("assistant", f"{number}:"), Message("user", f"{number}:" + "y" * length)]
        turns += chance.choice([speech, looked_up(number, length)])
    views = [*ever_shorter(turns, None)]
    assert views[0][1] == turns and size(views[-1][1]) < 1200 and len(views) < 25
    for room, shown in views:
        assert size(shown) <= room or shown == views[-1][1]
        assert shown[0] == turns[0] and shown[-1].text[:100] == turns[-1].text[:100]
        results = [(index, message) for index, message in enumerate(shown) if message.role == "tool"]
        assert [index - 1 for index, _ in results] == [index for index, message in enumerate(shown) if message.call]
        assert all(m.text.startswith(f"{json.loads(shown[i - 1].call.arguments)['id']}:") for i, m in results)
        numbers = [int(message.text.partition(":")[0]) for message in shown if message.text[:1].isdigit()]
        assert numbers == sorted(numbers)


def test_a_conversation_pays_once_for_outgrowing_the_context_and_others_not_at_all():
    chat = Narrow(3000)
    model, history = LanguageModel(chat), [heard(f"question {i}", f"answer {i} " * 10) for i in range(60)]
    for length in range(1, 61):
        assert step(model, history[:length]).output.text == "Hi."
    assert chat.refused == 1 and "answer 0" in chat.seen[-1][2].text and "answer 59" in chat.seen[-1][-1].text
    step(model, [heard("", words := "z" * (2990 - len(chat.seen[0][0].text)))])
    assert chat.seen[-1][-1].text == words


def test_the_contract_sees_what_the_model_no_longer_does():
    signed_in = {"action": {"kind": "SignIn", "email": "ann@example.com"}, "outcome": {"kind": "SignedIn", "user": "a"}}
    chat = Narrow(2000, str(Call("SignIn", '{"email": "bob"}')))
    run = step(LanguageModel(chat), [signed_in, *[heard("Yes?", "Hello. " * 20)] * 50])
    assert "ann@" not in str(chat.seen) and [sample.accepted for sample in samples(run)] == [False, True]


def test_one_huge_message_is_cut_and_instructions_that_do_not_fit_are_an_error():
    history = [heard("", "word " * 100_000 + "Can you?")]
    step(LanguageModel(chat := Narrow(2000)), history)
    assert chat.seen[0][-1].text.endswith("Can you?")
    with pytest.raises(NoRoomError, match="instructions and tools of `Llm`"):
        step(LanguageModel(Narrow(10)), history)
