"""ACE's playbooks, learnt a batch at a time: reflect on each run, then curate the lessons in Combee's two levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from severa.learn.prompts import questions
from severa.learn.prompts.cases import Case
from severa.learn.prompts.combee import in_order
from severa.learn.prompts.course import Course
from severa.learn.prompts.edits import Edit, applied, read_edit, tagged, within
from severa.learn.prompts.reflector import Unusable, object_in
from severa.learn.prompts.settings import PlaybookRecipe
from severa.models.prompting.playbooks import Playbook, Playbooks

_LONGEST_LESSON = 2_000


@dataclass(frozen=True)
class Lesson:
    advice: str
    helpful: frozenset[str] = frozenset()
    harmful: frozenset[str] = frozenset()


def grow_playbooks(course: Course, recipe: PlaybookRecipe) -> None:
    playbooks, settings = course.given, recipe.validation
    validated = _advice(playbooks)
    while not course.over:
        course.next_batch()
        cases = [case for result in course.practise(playbooks) for case in result.cases]
        with course.timing("reflection"):
            learnt = _learn(course, playbooks, [c for c in cases if recipe.reflection.successes or not c.flawless])
        changed, playbooks = _advice(learnt) != _advice(playbooks), learnt
        course.updates += changed
        # A step that changes nothing may turn out to be the last.
        if (course.step % settings.every == 0 or course.over or not changed) and _advice(playbooks) != validated:
            course.validate(playbooks)
            if settings.revert and course.best_step != course.step:
                playbooks = course.best
            validated = _advice(playbooks)
        course.end_step(playbooks)


def read_lesson(reply: str) -> Lesson:
    """Plain words will do, since only the curator reads them."""
    found = object_in(reply, ["advice"]) or ({} if reply.lstrip().startswith(("{", "```")) else {"advice": reply})
    if not (isinstance(advice := found.get("advice"), str) and advice.strip()):
        raise Unusable("the reply is not a JSON object with `advice`")
    tags = [found.get("helpful"), found.get("harmful")]
    text = " ".join(advice[:_LONGEST_LESSON].encode(errors="replace").decode().split())
    return Lesson(text, *(frozenset(map(str, ids if isinstance(ids, list) else ())) for ids in tags))


def _learn(course: Course, playbooks: Playbooks, cases: Sequence[Case]) -> Playbooks:
    def reflect(case: Case) -> Lesson | None:
        question = questions.reflection(case, playbooks.get(case.site, Playbook()), course.recipe.budget.tokens)
        return course.reflector.ask(case.site, course.step, *question, read_lesson)

    lessons, learnt = in_order(reflect, cases, course.runner.workers), dict(playbooks)
    for site in course.sites:
        if own := [lesson for case, lesson in zip(cases, lessons, strict=True) if lesson and case.site == site]:
            learnt[site] = _curated(course, site, playbooks.get(site, Playbook()), own)
    return {site: playbook for site, playbook in learnt.items() if playbook.text}


def _curated(course: Course, site: str, given: Playbook, lessons: Sequence[Lesson]) -> Playbook:
    """Tags are counted once, before the lessons are copied. Every call sees the same playbook."""
    helpful, harmful = [id for one in lessons for id in one.helpful], [id for one in lessons for id in one.harmful]
    playbook, budget = tagged(given, helpful, harmful), course.recipe.budget.tokens
    ask = partial(course.reflector.ask, site, course.step, read=read_edit)
    edit: Edit | None = course.aggregate(
        [lesson.advice for lesson in lessons],
        lambda group: ask(*questions.curation(group, playbook, budget)),
        lambda edits: ask(*questions.merging(edits, playbook, budget)),
    )
    if edit is None:
        return given
    texts = [*(text for _, text in edit.add), *edit.update.values()]
    leaking = {text: why for text in texts if (why := course.leaks.objection(text, course.shown))}
    course.refuse([*leaking.values()])
    added = tuple((section, text) for section, text in edit.add if text not in leaking)
    updated = {id: text for id, text in edit.update.items() if text not in leaking}
    edited = applied(playbook, Edit(added, updated, edit.delete))
    kept = within(edited, budget)
    course.count("playbook/evicted", len(edited.bullets) - len(kept.bullets))
    return kept


def _advice(playbooks: Playbooks) -> dict[str, str]:
    return {site: playbook.text for site, playbook in playbooks.items() if playbook.text}
