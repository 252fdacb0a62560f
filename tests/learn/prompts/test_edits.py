"""What plain code does with a reflector's replies."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from severa.learn.prompts.ace import parse_lesson
from severa.learn.prompts.edits import PlaybookEdit, apply_edit, count_tags, evict_to_fit, parse_edit
from severa.learn.prompts.evolution import parse_advice
from severa.learn.prompts.reflector import UnusableReplyError
from severa.models.prompting.playbooks import Playbook

TWO = Playbook().adding("formulas", "Round last.").adding("Common mistakes to avoid", "Read the units.")


def test_ids_share_one_counter_and_are_never_used_again():
    edit = PlaybookEdit((("no such section", "Be brief."), ("clues", "round LAST")), {"calc-9": "x"}, ("err-00002",))
    assert [str(bullet) for bullet in apply_edit(TWO, edit).bullets] == [
        "[calc-00001] helpful=0 harmful=0 :: Round last.",
        "[misc-00003] helpful=0 harmful=0 :: Be brief.",
    ]


def test_tags_are_summed_and_stay_out_of_the_prompt():
    counted = count_tags(TWO, ["calc-00001"] * 3 + ["unknown"], ["calc-00001", "err-00002"])
    assert [(bullet.helpful, bullet.harmful) for bullet in counted.bullets] == [(3, 1), (0, 1)]
    assert counted.text == TWO.text
    [updated, _] = apply_edit(counted, PlaybookEdit(update={"calc-00001": "Round once."})).bullets
    assert str(updated) == "[calc-00001] helpful=3 harmful=1 :: Round once."


def test_the_least_helpful_are_evicted_first_and_of_equals_the_oldest():
    playbook = Playbook()
    for letter, helpful, harmful in [("a", 0, 0), ("b", 2, 0), ("c", 0, 0), ("d", 1, 2), ("e" * 20, 9, 0)]:
        playbook = playbook.adding("others", letter * 37, helpful, harmful)
    kept = [
        "".join(bullet.text[0] for bullet in evict_to_fit(playbook, tokens).bullets) for tokens in (44, 34, 24, 14, 4)
    ]
    assert kept == ["abcd", "abc", "bc", "b", ""]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["clues", "formulas", "?"]), st.text(min_size=1))), st.integers(0, 60))
def test_a_playbook_always_fits_its_budget(added, budget):
    kept = evict_to_fit(apply_edit(TWO, PlaybookEdit(tuple(added))), budget)
    assert kept.tokens <= budget and len({bullet.id for bullet in kept.bullets}) == len(kept.bullets)


@pytest.mark.parametrize(
    "reply",
    [
        '{"add": [{"section": "others", "text": "Be\\n brief."}], "delete": null}',
        'Here it is:\n```json\n{"Add": ["Be brief.", " "]}\n```',
        "Add this:\r\n1. Be brief.\r\n",
    ],
)
def test_an_edit_is_read_in_any_usual_form(reply):
    assert apply_edit(Playbook(), parse_edit(reply)).text == "Other advice:\n- Be brief."


@pytest.mark.parametrize(
    "reply", ["", "No.", '{"add": ["cut\n- off', '{"add": 3}', '{"add": [{"text": 1}]}', "[" * 9999]
)
def test_anything_else_is_no_edit(reply):
    with pytest.raises(UnusableReplyError):
        parse_edit(reply)


def test_a_lesson_may_be_plain_words_but_not_broken_json():
    assert parse_lesson("Check the\nunits.").advice == "Check the units."
    assert parse_lesson('{"advice": "x", "helpful": ["a", "a"], "harmful": 1}').helpful == {"a"}
    for reply in ("", '{"advice": "cut', '{"advice": 3}'):
        with pytest.raises(UnusableReplyError):
            parse_lesson(reply)


def test_new_instructions_must_fit_beside_the_bullets():
    assert parse_advice("Try:\n```text\nBe brief.\n```", TWO, 100) == "Be brief."
    with pytest.raises(UnusableReplyError, match="budget"):
        parse_advice('{"advice": "Be brief."}', TWO, TWO.tokens)
    with pytest.raises(UnusableReplyError, match="not a JSON object"):
        parse_advice('```json\n{"advice": "cut\n```', TWO, 100)
