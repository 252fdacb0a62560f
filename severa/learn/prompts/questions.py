"""What a reflector is asked. Each question is short and has one task, so that a small model can follow it.

Throughout, `budget` is the most tokens that the site's advice may have.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from severa.learn.prompts.cases import ReflectionCase
from severa.learn.prompts.edits import PlaybookEdit
from severa.learn.prompts.reflector import ReflectorQuestion
from severa.models.chat import Schema
from severa.models.prompting.playbooks import SECTIONS, Playbook
from severa.models.prompting.schemas import sketch, strict_form

_LONGEST_POINT = 400
"""In characters. Only a local model's grammar holds it to this, and such a model might otherwise never stop."""
_CHARACTERS_A_TOKEN = 3
"""Fewer than the budget counts, so that a reply of the schema's greatest length still fits."""
_MOST_LISTED_IDS = 100
_TOKENS_A_BULLET = 20
_OPENING = "You coach an assistant. Your advice is for new inputs, so it copies no input, answer, name or id of a run."
_MERGING = "Keep every distinct detail, and drop repeats. Where two conflict, keep the more specific."


# The questions of `playbook`


def reflection(case: ReflectionCase, playbook: Playbook, budget: int) -> ReflectorQuestion:
    """Ask for the lesson of one run, and for the bullets that helped or misled in it."""
    fields = {"advice": _point_schema(budget)}
    if case.flawless:
        task = "Give the assistant one sentence of advice: the rule that led it to the right result."
    else:
        task = "Give the assistant one sentence of advice: the rule that it should have followed."
    if playbook.bullets:
        fields["helpful"] = fields["harmful"] = _list_schema(_id_schema(playbook), len(playbook.bullets))
        task += " List the playbook's bullets that helped in this run, and those that misled."
    context = [_show_instructions(case), _show_playbook(playbook), f"A run of the assistant:\n{case.text}"]
    return _question(context, task, fields)


def curation(lessons: Sequence[str], playbook: Playbook, budget: int) -> ReflectorQuestion:
    """Ask for the edit that puts a group of lessons into the playbook."""
    listed = "\n".join(f"- {lesson}" for lesson in lessons)
    material = f"Lessons from the assistant's runs:\n{listed}"
    task = "Add each specific lesson below that the playbook lacks, once, as a short bullet. Leave out vague ones."
    return _edit_question(material, task, playbook, budget, most_added=len(set(lessons)))


def merging(edits: Sequence[PlaybookEdit], playbook: Playbook, budget: int) -> ReflectorQuestion:
    """Ask for one edit in place of the groups' edits."""
    proposals = ["\n".join([f"Proposal {number}:", *edit.lines()]) for number, edit in enumerate(edits, 1)]
    task = f"Merge the proposals below for the playbook into one. {_MERGING}"
    additions = {addition for edit in edits for addition in edit.add}
    return _edit_question("\n\n".join(proposals), task, playbook, budget, most_added=len(additions))


def _edit_question(material: str, task: str, playbook: Playbook, budget: int, *, most_added: int) -> ReflectorQuestion:
    """A question whose answer is an edit. It may update and delete only if the playbook has bullets."""
    text = _point_schema(budget)
    addition = _object_schema({"text": text, "section": {"type": "string", "enum": list(SECTIONS)}})
    bullets_in_budget = max(budget // _TOKENS_A_BULLET, 1)
    fields = {"add": _list_schema(addition, min(most_added, bullets_in_budget))}
    if playbook.bullets:
        update = _object_schema({"id": _id_schema(playbook), "text": text})
        fields["update"] = _list_schema(update, len(playbook.bullets))
        fields["delete"] = _list_schema(_id_schema(playbook), len(playbook.bullets))
        task += " Update or delete a bullet only if it is wrong."
    question = _question([_show_playbook(playbook)], task, fields)
    # The material comes last, since a small model copies from what it read last.
    return ReflectorQuestion(f"{question.text}\n\n{material}", question.schema)


# The questions of `gepa`


def rewriting(cases: Sequence[ReflectionCase], playbook: Playbook, budget: int) -> ReflectorQuestion:
    """Ask for new advice, in the light of a group of runs."""
    runs = [f"Run {number}:\n{case.text}" for number, case in enumerate(cases, 1)]
    task = "Write new advice for the assistant: what works in its old advice, and the rules that these runs broke."
    return _advice_question([_show_instructions(cases[0]), _show_advice(playbook), *runs], task, budget)


def combining(drafts: Sequence[str], playbook: Playbook, budget: int) -> ReflectorQuestion:
    """Ask for one piece of advice in place of the groups' drafts."""
    proposals = [f"Proposal {number}:\n{draft}" for number, draft in enumerate(drafts, 1)]
    task = f"Merge these proposals into one piece of advice for the assistant. {_MERGING}"
    return _advice_question([_show_advice(playbook), *proposals], task, budget)


def _advice_question(context: Sequence[str], task: str, budget: int) -> ReflectorQuestion:
    fields = {"advice": _text_schema(_CHARACTERS_A_TOKEN * budget)}
    return _question(context, f"{task} Use at most {budget // 2} words.", fields)


# Their parts. One that has nothing to show is empty, and is left out.


def _question(context: Sequence[str], task: str, fields: Mapping[str, Schema]) -> ReflectorQuestion:
    """Put a question together: the opening, its context, its task, and the form of a reply with these fields."""
    schema = _object_schema(fields)
    form = f"Reply with one JSON object of this form, and nothing else:\n{sketch(strict_form(schema) or {})}"
    return ReflectorQuestion("\n\n".join(part for part in (_OPENING, *context, task, form) if part), schema)


def _show_instructions(case: ReflectionCase) -> str:
    return f"The assistant has these instructions:\n{case.instructions}" if case.instructions else ""


def _show_playbook(playbook: Playbook) -> str:
    """The playbook with its bullets' ids and counters, for editing."""
    lines = [line for line in (playbook.instructions, *map(str, playbook.bullets)) if line]
    return "\n".join(["The assistant's playbook:", *lines]) if lines else ""


def _show_advice(playbook: Playbook) -> str:
    """The playbook as GEPA sees it, which rewrites the instructions and leaves the bullets as they are."""
    parts = []
    if bullets := Playbook(bullets=playbook.bullets).text:
        parts.append(f"It also has these notes, which will stay:\n{bullets}")
    if playbook.instructions:
        parts.append(f"Its advice so far:\n{playbook.instructions}")
    return "\n\n".join(parts)


def _id_schema(playbook: Playbook) -> Schema:
    ids = [bullet.id for bullet in playbook.bullets]
    return {"type": "string", "enum": ids} if len(ids) <= _MOST_LISTED_IDS else {"type": "string"}


def _point_schema(budget: int) -> Schema:
    return _text_schema(min(_LONGEST_POINT, _CHARACTERS_A_TOKEN * budget))


def _text_schema(longest: int) -> Schema:
    return {"type": "string", "maxLength": longest}


def _list_schema(items: Schema, most: int) -> Schema:
    return {"type": "array", "items": items, "maxItems": most}


def _object_schema(fields: Mapping[str, Schema]) -> Schema:
    return {"type": "object", "properties": dict(fields), "required": list(fields), "additionalProperties": False}
