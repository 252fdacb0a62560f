"""ACE's playbooks, learnt a batch at a time: reflect on each run, then curate the lessons in Combee's two levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from severa.learn.prompts import questions
from severa.learn.prompts.cases import ReflectionCase
from severa.learn.prompts.edits import PlaybookEdit, apply_edit, count_tags, evict_to_fit, parse_edit
from severa.learn.prompts.loop import PromptLearningLoop
from severa.learn.prompts.reflector import UnusableReplyError, json_object_in, valid_unicode
from severa.learn.prompts.settings import PlaybookValidationSettings
from severa.models.prompting.playbooks import Playbook, Playbooks
from severa.rollouts.executor import in_order
from severa.rollouts.threads import concurrently

_LONGEST_LESSON = 2_000


@dataclass(frozen=True)
class ReflectedLesson:
    """What the reflector made of one run: a piece of advice, and the ids of the bullets that helped or misled."""

    advice: str
    helpful: frozenset[str] = frozenset()
    harmful: frozenset[str] = frozenset()


def grow_playbooks(loop: PromptLearningLoop, validation: PlaybookValidationSettings) -> None:
    """Run ACE until the loop is over."""
    playbooks = loop.initial_playbooks
    last_validated = _advice_texts(playbooks)
    while not loop.is_over:
        # ACE's three roles: the generator runs the batch, then the reflector and the curator learn from it.
        loop.begin_step()
        cases = [case for run in loop.run_batch(playbooks) for case in run.cases]
        if not loop.recipe.reflection.successes:
            cases = [case for case in cases if not case.flawless]
        with loop.timing("reflection"):
            learnt = _learn_from(loop, playbooks, cases)
        changed = _advice_texts(learnt) != _advice_texts(playbooks)
        if changed:
            loop.updates += 1
        playbooks = learnt

        # A step that changes nothing may turn out to be the last.
        is_due = loop.step % validation.every == 0 or loop.is_over or not changed
        if is_due and _advice_texts(playbooks) != last_validated:
            loop.validate(playbooks)
            if validation.revert and loop.best_step != loop.step:
                playbooks = loop.best_playbooks
            last_validated = _advice_texts(playbooks)
        loop.end_step(playbooks)


def parse_lesson(reply: str) -> ReflectedLesson:
    """Read a lesson from JSON or from plain words, which will do since only the curator reads them."""
    fields = json_object_in(reply, ["advice"])
    if fields is None:
        is_broken_json = reply.lstrip().startswith(("{", "```"))
        fields = {} if is_broken_json else {"advice": reply}
    advice = fields.get("advice")
    if not (isinstance(advice, str) and advice.strip()):
        raise UnusableReplyError("the reply is not a JSON object with `advice`")
    return ReflectedLesson(
        advice=" ".join(valid_unicode(advice[:_LONGEST_LESSON]).split()),
        helpful=_ids(fields.get("helpful")),
        harmful=_ids(fields.get("harmful")),
    )


def _ids(value: object) -> frozenset[str]:
    return frozenset(map(str, value)) if isinstance(value, list) else frozenset()


def _learn_from(loop: PromptLearningLoop, playbooks: Playbooks, cases: Sequence[ReflectionCase]) -> Playbooks:
    """Reflect on each case, and curate each site's lessons into its playbook."""

    def reflect(case: ReflectionCase) -> ReflectedLesson | None:
        question = questions.reflection(case, playbooks.get(case.site, Playbook()), loop.recipe.budget.tokens)
        return loop.reflector.ask(case.site, loop.step, question, parse_lesson)

    lessons = in_order(concurrently(reflect, cases, loop.workers))
    learnt = dict(playbooks)
    for site in loop.sites:
        site_lessons = [lesson for case, lesson in zip(cases, lessons, strict=True) if lesson and case.site == site]
        if site_lessons:
            learnt[site] = _curate(loop, site, playbooks.get(site, Playbook()), site_lessons)
    return {site: playbook for site, playbook in learnt.items() if playbook.text}


def _curate(loop: PromptLearningLoop, site: str, original: Playbook, lessons: Sequence[ReflectedLesson]) -> Playbook:
    """The playbook after one edit that holds all the lessons; or as it was, if the reflector gave none."""
    budget = loop.recipe.budget.tokens
    # Tags are counted once, before the shuffle copies the lessons. Every call below sees this same playbook.
    helpful: list[str] = []
    harmful: list[str] = []
    for lesson in lessons:
        helpful += lesson.helpful
        harmful += lesson.harmful
    playbook = count_tags(original, helpful=helpful, harmful=harmful)

    def propose(group: Sequence[str]) -> PlaybookEdit | None:
        return loop.reflector.ask(site, loop.step, questions.curation(group, playbook, budget), parse_edit)

    def merge(edits: Sequence[PlaybookEdit]) -> PlaybookEdit | None:
        return loop.reflector.ask(site, loop.step, questions.merging(edits, playbook, budget), parse_edit)

    edit = loop.aggregate([lesson.advice for lesson in lessons], propose, merge)
    if edit is None:
        return original
    edited = apply_edit(playbook, _without_leaks(loop, edit))
    fitted = evict_to_fit(edited, budget)
    loop.add_to_metric("playbook/evicted", len(edited.bullets) - len(fitted.bullets))
    return fitted


def _without_leaks(loop: PromptLearningLoop, edit: PlaybookEdit) -> PlaybookEdit:
    """The edit without the new texts that would give an example away. Those are counted."""
    texts = [text for _, text in edit.add]
    texts += edit.update.values()
    objections = {text: loop.leaks.objection(text, loop.shown) for text in texts}
    loop.count_leaks([objection for objection in objections.values() if objection])
    return PlaybookEdit(
        add=tuple((section, text) for section, text in edit.add if not objections[text]),
        update={id: text for id, text in edit.update.items() if not objections[text]},
        delete=edit.delete,
    )


def _advice_texts(playbooks: Playbooks) -> dict[str, str]:
    """What the agent's prompts would hold. A change to the counters alone does not show in it."""
    return {site: playbook.text for site, playbook in playbooks.items() if playbook.text}
