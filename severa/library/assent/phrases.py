"""The phrases that an answer may hold, as patterns over lower-case words with one space between them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from severa.library.assent.languages import LANGUAGES
from severa.library.assent.words import words_of


def _any(*patterns: str) -> str:
    """Return a pattern that matches any one of these."""
    return f"(?:{'|'.join(patterns)})"


def _literal(lists: Iterable[str]) -> Iterator[str]:
    """Yield a pattern for each phrase of these comma-separated lists. It is normalized as an answer is."""
    for listed in lists:
        for phrase in listed.split(","):
            yield re.escape(" ".join(words_of(phrase)))


# Pieces that several phrases share

_NOTHING = "(?!)"
"""Matches no text. It keeps a choice among no verbs from matching the empty text."""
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
_TELL_ME = "(?:just )?let me know (?:once|when) (?:it|that|this|everything|they)(?:'s| is|'re| are| has been)(?: all)?"

# Phrases that do not depend on the summary

YES_ONLY_ALONE = ("y", "confirm", "fine", "ya")
"""Beside other words these mean something else, as in "Please confirm" and "Fine, thanks"."""

UNFINISHED = re.compile("(?:.* )?(?:and|and then|well|um|uh)")
"""A last clause like this has more to come."""

ACKNOWLEDGEMENT = re.compile("ok|okay|okey|alright|all right|👌")
"""A yes, but also the way to start on something else: "OK, cancel that" may well call the write off."""

YES = re.compile(
    _any(
        "yes+|yeah?|yep|yup|aye|affirmative|👍|✅",
        "(?:i'm |i am |for )?sure|sure thing|absolutely|definitely|exactly|certainly|of course|by all means",
        "confirmed|agreed|approved|(?:i|we) (?:do |hereby )?(?:confirm|agree|approve|accept|consent)|i do|please do",
        f"(?:{_IT} )?(?:all )?(?:sounds?|looks?) (?:good|great|right|correct|fine|perfect|spot on)(?: to me)?",
        f"{_IT_IS} correct|(?:all )?correct|(?:that|this)(?:'s| is) right|(?:that|this) works(?: for me)?",
        *_literal(language.yes for language in LANGUAGES.values()),
    )
)
"""Each of these is an explicit yes."""

APPROVAL = re.compile(
    _any(
        f"{_IT_IS} (?:fine|ok|okay|good|great|perfect|right)(?: with me| by me| for me)?",
        f"{_IT_IS} what (?:i|we)(?: want| wanted| need| asked for|'d like| would like)",
        "fine|ya|that's the one|that (?:would|will) be (?:great|perfect|fine)",
        "no problem|i'm ready|i am ready|indeed",
        "(?:that's|that is|those are|these are|this is) (?:the only|all the) items?",
        "(?:exactly )?as (?:you(?:'ve| have)? )?(?:described|listed|summari[sz]ed|outlined|proposed|stated|discussed)",
        "(?:i'm|i am) (?:okay|ok|fine|happy) with (?:it|that|this)",
        "as (?:soon|quickly) as possible|right away|immediately|now|(?:in|under) my name|for me|then|and",
        "(?:as |like )?i (?:just |already )?(?:said|told you)",
    )
)
"""These may stand beside a yes. Alone, "That's okay" can be a polite refusal."""

ASIDE = re.compile(
    _any(
        "(?:i|we) understand(?: (?:that|this|the (?:(?:refund|return|cancellation) )?(?:policy|terms)))?",
        "(?:i|we) understand (?:that )?there(?:'s| is| will be) an? (?:additional |extra )?(?:charge|fee)",
        "(?:that's|that is|those are|these are|this is) (?:all|everything|it)",
        "(?:and )?have an? (?:nice|good|great|lovely|wonderful) (?:day|evening|weekend|one)|(?:good ?)?bye|take care",
    )
)
"""These may stand beside an explicit yes. After "OK", they may take note, or take leave, in place of answering."""

COURTESY = re.compile(
    _any(
        "please|sir|madam|ma'am|pls|plz|kindly|oh|ah|um|uh|well|hi|hello",
        "great|perfect|awesome|wonderful|excellent|cheers|got it",
        "(?:and )?(?:many thanks|thanks|thank you|thx|ty)(?: (?:so|very) much| a lot)?(?: again| in advance)?"
        f"(?: for (?:{_HELP}|{_HELPING}|everything|the (?:update|details|summary|clarification)){_WITH_THIS})?",
        f"(?:i )?(?:really |truly )?appreciate (?:it|that|(?:{_HELP}|you {_HELPING}){_WITH_THIS})|much appreciated",
        "you(?:'ve| have) been (?:so |very |really )?(?:helpful|kind|great)",
        f"{_TELL_ME} (?:done|completed?|confirmed|processed|finished|finali[sz]ed|sorted|set)",
        "(?:just )?let me know if (?:you need|there's|there is) (?:anything(?: else| more| further)?|"
        "any (?:more |other |further |additional |payment )?(?:information|details))"
        "(?: (?:you need|i need to do|needed))?(?: from me)?",
        f"{_any(*_literal(language.courtesy for language in LANGUAGES.values()))}(?: for {_HELP})?",
    )
)
"""These may stand beside a yes or a no, and decide nothing."""

NO = re.compile(
    _any(
        "no+|n|nope|nah|no way|negative|not now|(?:absolutely|definitely|certainly|of course) not|👎|❌",
        r"never ?mind|forget it|stop|i'll pass|i(?:'ve| have)? changed my mind|(?:i'd|i would) rather not",
        "(?:don't|dont|do not)(?: do (?:it|that|this)| proceed| go ahead)?",
        "i (?:don't|do not) (?:confirm|agree|want that)",
        *_literal(language.no for language in LANGUAGES.values()),
    )
)
"""Each of these is a refusal."""

REFUND_TO = re.compile(
    _any(
        f"(?:issue|send|process|have|{_I_WANT}) the refund(?: processed| sent| issued)?",
        "make sure (?:that )?the refund (?:is processed|is sent|is issued|goes)",
        "refund(?: it)?",
    )
    + "(?: back)? to"
)
"""A request that must be followed by the place to which the summary sends the money."""


# Requests, which may use only the summary's verbs


class VerbForms(NamedTuple):
    """The forms of a word for what a write does. Each field is a pattern."""

    plain: str
    gerund: str
    noun: str
    participle: str

    def is_form(self, word: str) -> bool:
        """Whether the word names this action. A participle does not: "the cancelled order" is a thing."""
        return bool(re.fullmatch(_any(self.plain, self.gerund, self.noun), word))


VERBS = (
    VerbForms("cancel", "cancell?ing", "cancell?ations?", "cancell?ed"),
    VerbForms("return", "returning", "returns?", "returned"),
    VerbForms("exchange", "exchanging", "exchanges?", "exchanged"),
    VerbForms("book", "booking", "bookings?", "booked"),
    VerbForms(
        "change|update|modify|set",
        "changing|updating|modifying",
        "change|update|modification",
        "changed|updated|modified",
    ),
    VerbForms("refund", "refunding", "refunds?", "refunded"),
    VerbForms("send|issue", "sending|issuing", "sending", "sent|issued"),
    VerbForms("upgrade", "upgrading", "upgrades?", "upgraded"),
    VerbForms("downgrade", "downgrading", "downgrades?", "downgraded"),
    VerbForms("add", "adding", "additions?", "added"),
    VerbForms("remove", "removing", "removals?", "removed"),
    VerbForms("delete", "deleting", "deletions?", "deleted"),
    VerbForms("renew", "renewing", "renewals?", "renewed"),
    VerbForms("ship", "shipping", "shipments?", "shipped"),
    VerbForms("pay", "paying", "payments?", "paid"),
)


def verb_of(word: str) -> VerbForms:
    """Return the known verb that has this form, or else the word as a regular verb.

    >>> verb_of("cancellation").plain, verb_of("archive").gerund
    ('cancel', 'archiving')
    """
    for verb in VERBS:
        if verb.is_form(word):
            return verb
    plain = re.escape(word)
    stem = re.escape(word.removesuffix("e"))
    return VerbForms(plain=plain, gerund=f"{stem}ing", noun=plain, participle=f"{stem}ed")


class RequestPatterns(NamedTuple):
    """Patterns for asking that the write be made."""

    whole: str
    """Nothing may be added to these: to "proceed with the order" is not to cancel it."""
    with_action: str
    """These name the write, as in "proceed with the return", and details may follow."""
    before_object: str
    """These must be followed by what the write is done to."""


# What may come before a request's verb, such as "I'd like you to".
_LEAD = f"(?:just |you (?:can|may) |let's |feel free to |(?:{_I_WANT}(?: you| for you)?|i'm ready|i am ready) to )?"
_GO = f"{_LEAD}(?:go ahead(?: and proceed)?|proceed|move (?:forward|ahead))"
_CARRY_OUT = "(?:make|process|complete|submit|finali[sz]e|apply)"
_THE = "(?:(?:all (?:of )?|both (?:of )?)?(?:the|this|that|these|those|my) |both |all )"


def go_ahead(verbs: Collection[VerbForms]) -> RequestPatterns:
    """Return the requests that are a yes in themselves, such as "Go ahead and cancel it"."""
    forms = _any_form(verbs)
    agree = "(?:i|we) (?:confirm|approve|accept|agree to|agree with)"
    with_action = f"(?:{_GO} with|{_GO} and (?:{_CARRY_OUT}|confirm)|{agree}) {forms.noun}"
    return RequestPatterns(
        whole=_any(
            _GO,
            f"{_LEAD}(?:go ahead and )?(?:go for it|do (?:it|that|this|so)|get (?:it|this) done)",
            f"{_GO} and {forms.plain}",
            f"(?:{_GO} with|{_GO} and {_CARRY_OUT}|{agree}) (?:it|that|this|everything)",
        ),
        with_action=with_action,
        before_object=_any(f"{_GO} and {forms.plain}", f"{_GO} with {forms.gerund}", f"{with_action} (?:of|for)"),
    )


def request(verbs: Collection[VerbForms]) -> RequestPatterns:
    """Return the requests that need a yes beside them. Alone, "Cancel it" may mean the question and not the order."""
    forms = _any_form(verbs)
    with_action = _any(f"{_LEAD}(?:confirm and )?{_CARRY_OUT} {forms.noun}", f"and {forms.noun}")
    return RequestPatterns(
        whole=f"{_TELL_ME} {forms.participle}",
        with_action=with_action,
        before_object=_any(f"{_LEAD}{forms.plain}", f"{with_action} (?:of|for)"),
    )


def doubtful_request(verbs: Collection[VerbForms]) -> RequestPatterns:
    """Return the requests that need an explicit yes beside them.

    "OK, please confirm the cancellation" may only ask to be told of it.
    """
    forms = _any_form(verbs)
    # To "confirm the refund" is always to tell the user about it.
    with_action = f"{_LEAD}confirm(?!.* (?:refund|payment)) {forms.noun}"
    return RequestPatterns(
        whole=_any(f"{_LEAD}{forms.plain}", f"{_LEAD}{_CARRY_OUT} it", "confirm"),
        with_action=with_action,
        before_object=f"{with_action} (?:of|for)",
    )


def bare_verb(verbs: Collection[VerbForms]) -> str:
    """Return the pattern of a request up to its object."""
    return f"(?:{_LEAD}|{_GO} and ){_any_form(verbs).plain}"


def _any_form(verbs: Collection[VerbForms]) -> VerbForms:
    """Return patterns that match any of the verbs. `noun` is a whole phrase, such as "the return request"."""
    nouns = _any("changes?|updates?|modifications?|requests?|actions?", *(verb.noun for verb in verbs))
    return VerbForms(
        plain=_any(_NOTHING, *(verb.plain for verb in verbs)),
        gerund=_any(_NOTHING, *(verb.gerund for verb in verbs)),
        noun=f"{_THE}(?:two |three |new |updated |proposed )?{nouns}(?: requests?| process)?",
        participle=_any(_NOTHING, *(verb.participle for verb in verbs)),
    )
