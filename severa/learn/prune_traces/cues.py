"""What the wording of one step shows: the values that it names, and whether it checks, confirms or corrects."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_QUICK_CHECK = 400
"""The most characters that a quick check takes."""
_LONGEST_CLAUSE = 60
"""How many characters before a phrase are searched for words that take it back."""

# The patterns of wording are matched against a step in lower case. Each is named for what the step does.
_MISTAKE = r"(?:mistakes?|errors?|miscalculations?|typo|oversight|flaw|slip)"
_MISDID = r"mis(?:read|count|calc|interpret|underst|appl|stat|label|cop|add|took|placed)\w*"

# "Wait, ..." or "Alternatively, ..."
_PAUSES = _any_of(
    r"^(?:(?:but|oh|no|okay|ok|hmm+|so|and|now)\W+)?(?:wait|hold on|hang on|looking back|on second thought)\b",
    r"^(?:\w+, )?(?:alternatively|another (?:way|approach|angle|method))\b",
)
# "Let me double-check" or "Is that right?"
_VERIFIES = _any_of(
    r"^(?:(?:but|and|now|also|then|so|wait|first|finally|quick|quickly|just|to|as a|a|final)\W+){0,3}"
    r"(?:(?:check|verify|confirm|test)(?:ing)?|verification|sanity)\b",
    r"\b(?:let me|let's|let us|i'll|i will|should|to|i can|we can|better|must) (?:\w+ ){0,2}?"
    r"(?:check|verify|confirm|make sure|ensure|validate|test|recap|review|revisit|reconsider|go (?:back|over))\b",
    r"\b(?:double|triple|cross|re)[- ]?(?:check|verif|count|comput|calculat|read|examin)",
    r"\bto be (?:\w+ )?(?:sure|safe|thorough|certain)\b",
    r"\b(?:is|was) (?:that|this|it) (?:right|correct)\b|\bam i sure\b",
    r"\b(?:let me|let's) [^.]{0,60}\b(?:again|once more|one more time)\b",
    rf"\b(?:did|maybe|perhaps) (?:i|we) (?:\w+ ){{0,2}}?(?:miss|{_MISDID}|ma[dk]e (?:a|an|any) {_MISTAKE})",
)
# "But ..." or "The problem says ..."
_WAVERS = _any_of(
    r"^(?:but|however|hmm+|maybe|perhaps|although|what if|is there|just|let me|let's|i think|i recall|i could)\b",
    r"^the (?:problem|question) (?:says|said|states|asks)\b",
)
_RESUMES = _any_of(
    r"^(?:(?:okay|ok|so|alright|and|good)\W+)*(?:now|next|moving on|finally|(?:step|case|part) \w{1,2}\b)"
)
_GUESSES = _any_of(r"\b(?:guess|recall|remember|probably|maybe|perhaps|might|suspect|i think|i believe)\b")
# "Yes." or "That checks out."
_CONFIRMS = _any_of(
    r"^(?:(?:so|okay|ok|and)\W+)?(?:yes|yep|yeah|yup|correct|right|good|great|perfect|exactly|confirmed|works|same)"
    r"(?:[,.!:]|$)",
    r"(?:\b(?:is|are|was|seems?|looks?|be|all|still)|'s) (?:(?:all|also|indeed|still|definitely) )?"
    r"(?:correct|right(?![ -]\w)|fine|good|ok|okay|solid|consistent|confirmed)\b",
    r"\b(?:checks? out|holds up|adds up\W*$|same (?:result|answer|thing|as before|as above)|as before|as expected)",
    r"\b(?:which|that|this|it) (?:\w+ )?(?:matches|confirms|works|agrees)\b|, (?:yes|correct|same|good)\W*$"
    r"|[\u2713\u2714]",
    rf"\b(?:no|don't see any) {_MISTAKE}",
)
# Near a confirmation, these take it back.
_DENIES = _any_of(r"(?:\bnot|n't|\bnever)\b(?! see any)", r"\?", r"\b(?:if|whether|sure|but|however|unless|except)\b")
# "I made a mistake" or "That is wrong."
_ADMITS = _any_of(
    r"\b(?:made|found|see|there(?:'s| is| was)|(?:that|which|here|it)(?:'s| was)) "
    rf"(?:a|an|the|my) (?:\w+ )?{_MISTAKE}",
    rf"\bmy (?:\w+ )?(?:{_MISTAKE}|bad)\b|\bthe {_MISTAKE} (?:is|was)\b|\b(?:oops|whoops|correction|scratch that)\b",
    rf"\b(?:i|we)(?:'ve| have| had| must have)? (?:{_MISDID}|forgot|missed|overlooked|ignored|neglected|left out"
    r"|messed|mixed up|confused|(?:double|over|under)[- ]?counted|incorrectly|wrongly|mistakenly|accidentally)",
    r"(?:\b(?:is|was|are|were|am)|'s|'m) (?:\w+ )?(?:wrong|incorrect|mistaken|flawed)\b",
    r"(?:\bnot|n't|\bcannot) (?:be |quite )?(?:right|correct)\b",
)
# Before an admission, these make it a mere possibility.
_SUPPOSES = _any_of(
    r"\b(?:if|whether|unless|maybe|perhaps|might|may|could|in case|possible|did i)\b",
    r"\b(?:sure|ensure|check|verify|confirm|didn't|haven't|don't|nothing)\b",
)
# A question or a supposition, which admits nothing.
_WONDERS = _any_of(r"^[^.:;]*\?$", r"^(?:\w+,? ){0,2}(?:maybe|perhaps|suppose|what if)\b")
_CONFLICTS = _any_of(
    r"\b(?:that|this|which|it) contradicts\b|\bconflicting\b|(?<!no )\bdiscrepancy",
    r"\bwhich (?:one )?is (?:correct|right)\?",
)
# "Actually, ..." or "That does not match."
_AMENDS = _any_of(
    r"\b(?:actually|instead|rather than|in fact|should(?:n't| not)? (?:be|have)|counted twice)\b",
    r"\b(?:contradict|discrepanc|conflict|inconsisten|differs)",
    r"^(?:(?:but|wait|oh|hmm+|ah)\W+)*(?:no|nope|oh|ah)\b|\bwait, no\b|, not\b|\bnot \d|\u2260|\\neq?\b",
    r"(?:\bnot|n't) (?:match|work|add up|agree|equal|hold|the same|make sense|included?|counted)\b",
    r"\b(?:also (?:need|have|has|must)|corrected|the correct \w+ is|forg[eo]t|too (?:high|low|big|small|many|few))\b",
)

# The patterns of values are matched against normalised text.
# "1,200.5", or "-4" where the minus cannot be a subtraction. A root sign before it and a pi after it are part of it.
_NUMBER = re.compile(
    r"(?:(?:(?<=[=({\u2248])|(?<=[=\u2248] )|(?<=is )|^)-)?(?:\u221a|(?<![\w.]))"
    r"(?:(?!\d{3},\d{3},\d)\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d+)(?:\.\d+)?\u03c0?"
)
# The "x" of "x = ...".
_DEFINED = re.compile(r"(?<![\w\\])([A-Za-z](?:_?\w)?) ?=")
# "3 + 4 = 7", as its two sides.
_SUM = re.compile(
    r"(?<![\w.)])(\d[\d.]{0,20}(?: ?[-+*/x] ?\d[\d.]{0,20}){1,8}) ?(?:=|is|equals) ?(-?\d+(?:\.\d+)?)(?! ?[-+*/\w])"
)
# "y = 2x + 1", as its two sides.
_FORMULA = re.compile(r"(?<![\w\\])([A-Za-z]) ?= ?(-?\d{0,9}[a-z]\b(?: ?[-+*/^] ?(?:\d{0,9}[a-z]|\d{1,9})\b){0,8})")
# A step whose last number follows "=", "is" or the like.
_WORKED_OUT = re.compile(r"(?:[=\u2248]|\b(?:is|equals|gives|makes)) ?(?:indeed |still )?-?\d[\d,.]*+[^\d?]*+$")
_CALCULATES = re.compile(r"[=\u2248]|\b(?:equals|gives|plus|minus|times|divided)\b")
_OPERATES = re.compile(r"[\d)] ?(?:[-+*/x^]|\\times|\\cdot|plus|minus|times|divided by) ?[\d(]")
_SPELLINGS = str.maketrans({"\u2019": "'", "\u2212": "-", "\u00d7": "*", "\u00f7": "/", "$": None})

_NOTATIONS = (
    (re.compile(r"(?:\\?sqrt|\u221a) ?[{(]?(?=\d)"), "\u221a"),
    (re.compile(r"(?<=\d) ?\*? ?(?:\\?pi\b|\u03c0)"), "\u03c0"),
    (re.compile(r"(?<![\w)}])-\\[dt]?frac\{"), r"\\frac{-"),
    (re.compile(r"(?<=\\\() (?=-\d)"), ""),
)
"""A root, a factor of pi and a fraction's sign are part of a number, since a correction may change nothing else."""


@dataclass(frozen=True)
class StepCues:
    """What one step shows by itself, whatever the others say."""

    plain: str
    """The step in lower case, without markup at its start."""
    numbers: tuple[str, ...]
    """In order, and each in one spelling."""
    values: frozenset[str]
    """Its numbers, and the symbols that it sets, as `x=`."""
    sums: tuple[tuple[str, str], ...]
    """Each piece of plain arithmetic, with the result that it is given."""
    formulas: tuple[tuple[str, str], ...]
    """Each symbol that it sets to an expression in others, with that expression."""
    outcome: str | None
    """The number that it ends on, if it works that out."""
    calculates: bool
    """It has an equals sign, or the word for an operation."""
    asserts: bool
    """It gives numbers with no calculation to show for them."""
    checks: bool
    """It opens a check, a doubt or a second method."""
    verifies: bool
    """It says that it checks. A bare "Wait" may as well bring news."""
    wavers: bool
    """It would open one if the answer were known already."""
    resumes: bool
    """It moves on to the next step, case or part."""
    guesses: bool
    """Its values are not worked out."""
    confirms: bool
    """It says that something is right."""
    admits: bool
    """It says outright that something was wrong."""
    conflicts: bool
    """It says that two results disagree."""
    amends: bool
    """It may be putting something right. This errs on the side of yes."""

    def strays_from(self, *result: str) -> bool:
        """Whether it asserts another number, and does not come out at the result."""
        return self.asserts and self.outcome not in result and not set(self.numbers) <= set(result)


def read_cues(step: str) -> StepCues:
    """Match a step against the patterns of wording, and collect its values."""
    text = normalize(step)
    plain = text.lower().lstrip("*#->_( ")
    numbers = numbers_in(text)
    symbols = [f"{name}=" for name in _DEFINED.findall(text)]

    admissions = list(_ADMITS.finditer(plain))
    admits = not _WONDERS.search(plain) and any(
        not _SUPPOSES.search(_clause_before(plain, admission.start())) for admission in admissions
    )
    verifies = bool(_VERIFIES.search(plain))
    return StepCues(
        plain=plain,
        numbers=numbers,
        values=frozenset([*numbers, *symbols]),
        sums=tuple((left.replace(" ", ""), right) for left, right in _SUM.findall(text)),
        formulas=tuple((left, right.replace(" ", "")) for left, right in _FORMULA.findall(text)),
        outcome=numbers[-1] if len(numbers) > 1 and _WORKED_OUT.search(plain) else None,
        calculates=bool(_CALCULATES.search(plain)),
        asserts=bool(numbers) and "=" not in plain and not _OPERATES.search(plain),
        checks=verifies or bool(admissions or _PAUSES.match(plain)),
        verifies=verifies,
        wavers=bool(_WAVERS.match(plain)),
        resumes=bool(_RESUMES.match(plain)),
        guesses="=" not in plain and bool(_GUESSES.search(plain)),
        confirms=_confirms(plain),
        admits=admits,
        conflicts=bool(_CONFLICTS.search(plain)),
        amends=admits or bool(_AMENDS.search(plain)),
    )


def is_quick(cues: Sequence[StepCues], steps: range) -> bool:
    """Whether these steps are few and short. A check that takes longer is work of its own: the model was not sure."""
    # The first test is only a shortcut, which keeps a very long range from being summed.
    return len(steps) <= _QUICK_CHECK and sum(len(cues[index].plain) for index in steps) <= _QUICK_CHECK


def normalize(text: str) -> str:
    """The text on one line, with one spelling for each sign and notation."""
    text = " ".join(text.translate(_SPELLINGS).replace("{,}", ",").split())
    for pattern, spelling in _NOTATIONS:
        text = pattern.sub(spelling, text)
    return text


def numbers_in(text: str) -> tuple[str, ...]:
    """The numbers of a normalised text, in order, and each in one spelling.

    >>> numbers_in("1,200.50 - 3 = -4.0")
    ('1200.5', '3', '-4')
    """
    return tuple(_canonical(number) for number in _NUMBER.findall(text))


def _canonical(number: str) -> str:
    """A number without separators, or zeros that do not change its value."""
    number = number.replace(",", "")
    if "." in number:
        return number.rstrip("0").rstrip(".")
    return number.lstrip("0") or "0"


def _confirms(plain: str) -> bool:
    """Whether the step's last confirmation stands: neither its clause nor what follows takes it back."""
    confirmations = list(_CONFIRMS.finditer(plain))
    if not confirmations:
        return False
    start = confirmations[-1].start()
    return not _DENIES.search(_clause_before(plain, start) + plain[start:])


def _clause_before(text: str, end: int) -> str:
    """The text from the last punctuation mark up to `end`."""
    nearby = text[max(end - _LONGEST_CLAUSE, 0) : end]
    return re.split(r"[,;:.?] ", nearby)[-1]
