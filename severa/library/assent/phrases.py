"""The phrases that an answer may hold, as patterns over lower-case words with one space between them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from severa.library.assent.languages import LANGUAGES
from severa.library.assent.words import words_of


def _any(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def _literal(lists: Iterable[str]) -> Iterator[str]:
    return (re.escape(" ".join(words_of(phrase))) for listed in lists for phrase in listed.split(","))


_IT = "(?:that|this|it|everything|(?:all )?(?:the|those|these) details|the (?:summary|information))"
_IT_IS = rf"(?:{_IT}(?:'s| is| are| all is)|thats)(?: all| absolutely| exactly)?"
_I_WANT = "(?:i|we)(?: still| really)?(?: want| wish|'d like| would like|'d love| would love)"
_HELP = (
    "(?:all )?(?:of )?(?:your|the) (?:(?:quick|kind|prompt) )?(?:help|assistance|time|patience|support|understanding)"
)
_HELPING = _any(
    "(?:helping|assisting)(?: me)?(?: out)?",
    "checking|clarifying|confirming|explaining|understanding|asking|being so (?:helpful|patient)",
    "handling|arranging|taking care of|looking into|(?:sorting|working) (?:this|that|it) out",
    "(?:helping(?: me)? (?:to )?|your help in )(?:sort|sorting|get|getting)"
    " (?:this|that|it) (?:sorted )?(?:out|sorted|done)",
)
_WITH_THIS = "(?: (?:with )?(?:all (?:of )?)?(?:this|that|it|everything))?(?: for me)?(?: today| so quickly)?"

YES_ONLY_ALONE = ("y", "confirm")
"""Beside other words these mean something else, as in "Please confirm"."""

UNFINISHED = re.compile("(?:.* )?(?:and|and then|well|um|uh)")
"""A last clause like this has more to come."""

YES = re.compile(
    _any(
        "yes+|yeah?|yep|yup|aye|affirmative|ok|okay|okey|alright|all right|fine|👍|👌|✅",
        "(?:i'm |i am |for )?sure|sure thing|absolutely|definitely|exactly|certainly|of course|by all means",
        "confirmed|agreed|approved|(?:i|we) (?:do |hereby )?(?:confirm|agree|approve|accept|consent)|i do|please do",
        f"(?:{_IT} )?(?:all )?(?:sounds?|looks?) (?:good|great|right|correct|fine|perfect)(?: to me)?",
        f"{_IT_IS} correct|(?:all )?correct|(?:that|this)(?:'s| is) right|(?:that|this) works(?: for me)?",
        *_literal(language.yes for language in LANGUAGES.values()),
    )
)

APPROVAL = re.compile(
    _any(
        f"{_IT_IS} (?:fine|ok|okay|good|great|perfect|right)(?: with me| by me| for me)?",
        f"{_IT_IS} what (?:i|we)(?: want| wanted| need| asked for|'d like| would like)",
        "confirm|that's (?:it|the one)|that (?:would|will) be (?:great|perfect|fine)",
        "no problem|i'm ready|i am ready|indeed",
        "(?:that's|that is|those are|these are|this is) (?:all|everything)",
        "(?:that's|that is|those are|these are|this is) (?:the only|all the) items?",
        "(?:exactly )?as (?:you(?:'ve| have)? )?(?:described|listed|summari[sz]ed|outlined|proposed|stated|discussed)",
        "(?:i'm|i am) (?:okay|ok|fine|happy) with (?:it|that|this)",
        "as (?:soon|quickly) as possible|right away|immediately|now|(?:in|under) my name|for me|then|and",
        "(?:as |like )?i (?:just |already )?(?:said|told you)",
    )
)
"""These may stand beside a yes. Alone, "That's okay" can be a polite refusal."""

COURTESY = re.compile(
    _any(
        "please|sir|madam|ma'am|pls|plz|kindly|oh|ah|um|uh|well|hi|hello",
        "great|perfect|awesome|wonderful|excellent|cheers|got it",
        "(?:and )?(?:many thanks|thanks|thank you|thx|ty)(?: (?:so|very) much| a lot)?(?: again| in advance)?"
        f"(?: for (?:{_HELP}|{_HELPING}|everything|the (?:update|details|summary|clarification)){_WITH_THIS})?",
        f"(?:i )?(?:really |truly )?appreciate (?:it|that|(?:{_HELP}|you {_HELPING}){_WITH_THIS})|much appreciated",
        "you(?:'ve| have) been (?:so |very |really )?(?:helpful|kind|great)",
        "(?:just )?let me know (?:once|when) (?:it|that|this|everything|they)(?:'s| is|'re| are| has been)"
        " (?:all )?(?:done|complete|[a-z]+ed)",
        "(?:just )?let me know if (?:you need|there's|there is) (?:anything(?: else| more| further)?|"
        "any (?:more |other |further |additional |payment )?(?:information|details))"
        "(?: (?:you need|i need to do|needed))?(?: from me)?",
        *_literal(language.courtesy for language in LANGUAGES.values()),
    )
)

NO = re.compile(
    _any(
        "no+|n|nope|nah|no way|negative|not now|(?:absolutely|definitely|certainly|of course) not|👎|❌",
        r"never ?mind|forget it|stop|i'll pass|i(?:'ve| have)? changed my mind|(?:i'd|i would) rather not",
        "(?:don't|dont|do not)(?: do (?:it|that|this)| proceed| go ahead)?",
        "i (?:don't|do not) (?:confirm|agree|want that)",
        *_literal(language.no for language in LANGUAGES.values()),
    )
)


class Verb(NamedTuple):
    """The forms of a word for what a write does. Each field is a pattern."""

    plain: str
    gerund: str
    noun: str

    def is_form(self, word: str) -> bool:
        return bool(re.fullmatch(_any(*self), word))


VERBS = (
    Verb("cancel", "cancell?ing", "cancell?ations?"),
    Verb("return", "returning", "returns?"),
    Verb("exchange", "exchanging", "exchanges?"),
    Verb("book", "booking", "bookings?"),
    Verb("change|update|modify|set", "changing|updating|modifying", "change|update|modification"),
    Verb("refund", "refunding", "refunds?"),
    Verb("send|issue", "sending|issuing", "sending"),
    Verb("upgrade", "upgrading", "upgrades?"),
    Verb("downgrade", "downgrading", "downgrades?"),
    Verb("add", "adding", "additions?"),
    Verb("remove", "removing", "removals?"),
    Verb("delete", "deleting", "deletions?"),
    Verb("renew", "renewing", "renewals?"),
    Verb("ship", "shipping", "shipments?"),
    Verb("pay", "paying", "payments?"),
)


def verb_of(word: str) -> Verb:
    """The known verb that has this form, or else the word as a regular verb."""
    regular = Verb(re.escape(word), re.escape(word.removesuffix("e")) + "ing", re.escape(word))
    return next((verb for verb in VERBS if verb.is_form(word)), regular)


class Request(NamedTuple):
    """Patterns for asking that the write be made."""

    whole: str
    """Nothing may be added to these: to "proceed with the order" is not to cancel it."""
    with_deed: str
    """These name the write, as in "proceed with the return", and details may follow."""
    before_object: str


_LEAD = f"(?:just |you (?:can|may) |let's |feel free to |(?:{_I_WANT}(?: you| for you)?|i'm ready|i am ready) to )?"
_GO = f"{_LEAD}(?:go ahead(?: and proceed)?|proceed|move (?:forward|ahead))"
_CARRY_OUT = "(?:make|process|complete|submit|finali[sz]e|apply)"
_THE = "(?:(?:all (?:of )?|both (?:of )?)?(?:the|this|that|these|those|my) |both |all )"


def go_ahead(verbs: Collection[Verb]) -> Request:
    """Requests that are a yes in themselves, such as "Go ahead and cancel it"."""
    plain, gerund, deed = _forms(verbs)
    agree = "(?:i|we) (?:confirm|approve|accept|agree to|agree with)"
    with_deed = f"(?:{_GO} with|{_GO} and (?:{_CARRY_OUT}|confirm)|{agree}) {deed}"
    whole = _any(
        _GO,
        f"{_LEAD}(?:go ahead and )?(?:go for it|do (?:it|that|this|so)|get (?:it|this) done)",
        f"{_GO} and {plain}",
        f"(?:{_GO} with|{_GO} and {_CARRY_OUT}|{agree}) (?:it|that|this|everything)",
    )
    return Request(whole, with_deed, _any(f"{_GO} and {plain}", f"{_GO} with {gerund}", f"{with_deed} (?:of|for)"))


def request(verbs: Collection[Verb]) -> Request:
    """Requests that need a yes beside them. Alone, "Cancel" may mean the question and not the order."""
    plain, _, deed = _forms(verbs)
    # To "confirm the refund" is to tell the user about it.
    with_deed = f"{_LEAD}(?:(?:confirm and )?{_CARRY_OUT}|confirm(?!.* (?:refund|payment))) {deed}"
    whole = _any(f"{_LEAD}{plain}", f"{_LEAD}{_CARRY_OUT} it")
    refund = "(?:(?:issue|send|process|have) the refund(?: processed| sent| issued)?|refund(?: it)?)(?: back)? to"
    with_deed = _any(with_deed, f"and {deed}")
    return Request(whole, with_deed, _any(f"{_LEAD}{plain}", f"{with_deed} (?:of|for)", refund))


def _forms(verbs: Collection[Verb]) -> tuple[str, str, str]:
    """The verbs, their gerunds, and the ways to name the write as a whole, such as "the return request"."""
    nothing = "(?!)"
    nouns = _any("changes?|updates?|modifications?|requests?|actions?", *(verb.noun for verb in verbs))
    plain, gerund = _any(nothing, *(v.plain for v in verbs)), _any(nothing, *(v.gerund for v in verbs))
    return plain, gerund, f"{_THE}(?:two |three |new |updated |proposed )?{nouns}(?: requests?| process)?"
