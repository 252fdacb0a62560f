"""What a reflector is asked. Each question is short and has one task, so that a small model can follow it."""

from __future__ import annotations

from collections.abc import Sequence

from severa.learn.prompts.cases import Case
from severa.learn.prompts.edits import Edit
from severa.learn.prompts.reflector import record
from severa.models.chat import Schema
from severa.models.prompting.playbooks import SECTIONS, Playbook
from severa.models.prompting.schemas import sketch, strict_form

Question = tuple[str, Schema]

_LONGEST_POINT = 400
"""In characters. Only a local model's grammar holds it to this, and such a model might otherwise never stop."""
_MOST_IDS = 100
_TOKENS_A_BULLET = 20
_OPENING = "You coach an assistant. Your advice is for new inputs, so it copies no input, answer, name or id of a run."
_MERGING = "Keep every distinct detail, and drop repeats. Where two conflict, keep the more specific."


def reflection(case: Case, playbook: Playbook, budget: int) -> Question:
    fields = {"advice": _text(min(_LONGEST_POINT, _room(budget)))}
    task = (
        "Give the assistant one sentence of advice: the rule that led it to the right result."
        if case.flawless
        else "Give the assistant one sentence of advice: the rule that it should have followed."
    )
    if playbook.bullets:
        fields |= dict.fromkeys(("helpful", "harmful"), _list(_id(playbook), len(playbook.bullets)))
        task += " List the playbook's bullets that helped in this run, and those that misled."
    return _question([_brief([case]), _bullets(playbook), f"A run of the assistant:\n{case.text}"], task, fields)


def curation(lessons: Sequence[str], playbook: Playbook, budget: int) -> Question:
    listed = "\n".join(f"- {lesson}" for lesson in lessons)
    task = "Add each specific lesson below that the playbook lacks, once, as a short bullet. Leave out vague ones."
    return _editing(f"Lessons from the assistant's runs:\n{listed}", task, playbook, len(set(lessons)), budget)


def merging(edits: Sequence[Edit], playbook: Playbook, budget: int) -> Question:
    proposals = ["\n".join([f"Proposal {number}:", *edit.lines()]) for number, edit in enumerate(edits, 1)]
    task = f"Merge the proposals below for the playbook into one. {_MERGING}"
    return _editing("\n\n".join(proposals), task, playbook, len({new for edit in edits for new in edit.add}), budget)


def rewriting(cases: Sequence[Case], playbook: Playbook, budget: int) -> Question:
    runs = [f"Run {number}:\n{case.text}" for number, case in enumerate(cases, 1)]
    task = "Write new advice for the assistant: what works in its old advice, and the rules that these runs broke."
    return _instructing([_brief(cases), _advice(playbook), *runs], task, budget)


def combining(drafts: Sequence[str], playbook: Playbook, budget: int) -> Question:
    proposals = [f"Proposal {number}:\n{draft}" for number, draft in enumerate(drafts, 1)]
    task = f"Merge these proposals into one piece of advice for the assistant. {_MERGING}"
    return _instructing([_advice(playbook), *proposals], task, budget)


def _editing(material: str, task: str, playbook: Playbook, most: int, budget: int) -> Question:
    text, most = _text(min(_LONGEST_POINT, _room(budget))), min(most, max(budget // _TOKENS_A_BULLET, 1))
    fields = {"add": _list(record({"text": text, "section": {"type": "string", "enum": list(SECTIONS)}}), most)}
    if count := len(playbook.bullets):
        fields["update"] = _list(record({"id": _id(playbook), "text": text}), count)
        fields["delete"] = _list(_id(playbook), count)
        task += " Update or delete a bullet only if it is wrong."
    question, schema = _question([_bullets(playbook)], task, fields)
    return f"{question}\n\n{material}", schema  # a small model copies from what it read last


def _instructing(parts: Sequence[str], task: str, budget: int) -> Question:
    return _question(parts, f"{task} Use at most {budget // 2} words.", {"advice": _text(_room(budget))})


def _question(parts: Sequence[str], task: str, fields: dict[str, Schema]) -> Question:
    schema = record(fields)
    form = f"Reply with one JSON object of this form, and nothing else:\n{sketch(strict_form(schema) or {})}"
    return "\n\n".join(filter(None, [_OPENING, *parts, task, form])), schema


def _brief(cases: Sequence[Case]) -> str:
    return f"The assistant has these instructions:\n{cases[0].brief}" * bool(cases[0].brief)


def _bullets(playbook: Playbook) -> str:
    lines = [playbook.instructions, *map(str, playbook.bullets)]
    return "\n".join(filter(None, ["The assistant's playbook:", *lines])) * any(lines)


def _advice(playbook: Playbook) -> str:
    """GEPA leaves the bullets as they are."""
    bullets = Playbook(bullets=playbook.bullets).text
    parts = [("It also has these notes, which will stay", bullets), ("Its advice so far", playbook.instructions)]
    return "\n\n".join(f"{title}:\n{text}" for title, text in parts if text)


def _id(playbook: Playbook) -> Schema:
    ids = [bullet.id for bullet in playbook.bullets]
    return {"type": "string", "enum": ids} if len(ids) <= _MOST_IDS else {"type": "string"}


def _room(budget: int) -> int:
    return 3 * budget


def _text(longest: int) -> Schema:
    return {"type": "string", "maxLength": longest}


def _list(items: Schema, most: int) -> Schema:
    return {"type": "array", "items": items, "maxItems": most}
