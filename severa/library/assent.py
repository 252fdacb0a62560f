"""Whether a customer's answer is a plain yes. A missed yes costs one more question, so every doubt counts as a no."""

import re
import unicodedata

MAX_LENGTH = 2_000
"""A longer answer says more than yes."""


def _any_of(*phrases: str) -> str:
    return rf"\b(?:{'|'.join(phrases)})(?![\w'])"


_YES = _any_of("yes", "yeah", "yep", "yup", "oui", "d'accord")
_PROCEED = _any_of(
    r"(?:please |just |you (?:can|may) |let's )?(?:go ahead|proceed|go for it|do it)",
    r"(?:i|we) (?:do |hereby )?(?:confirm|agree|approve|accept)",
    r"i(?:'d| would) like to proceed",
)
# These also open sentences that agree to nothing, as in "Sure, my email is...", so they must be the whole answer.
_WEAK = _any_of(
    "y|si|sí|ja|sim",
    "ok|okay|sure|alright|all right|fine|confirm|confirmed|correct|agreed|approved|absolutely|definitely",
    "of course|certainly|please do|(?:that )?(?:sounds|looks) (?:good|great|right)|that works",
    "(?:that's|that is) (?:right|correct|fine)",
)
_COURTESY = _any_of("please|thanks|thank you|merci|gracias|danke|great|perfect|(?:so|very) much")
_ASSENT = re.compile(rf"(?:^|[.!:\n]|(?:{_WEAK}|{_COURTESY}),?)\W{{0,8}}(?:and )?(?:{_YES}|{_PROCEED})")
_BRIEF = re.compile(rf"{_WEAK}|{_COURTESY}|[\s.,!*\"]")

# Phrases that hold a word of doubt and mean no such thing.
_HARMLESS = re.compile(
    _any_of(
        r"no (?:problem|worries|longer (?:need|needed)|(?:other|further|more) (?:changes|items))|not a problem",
        r"nothing (?:else|more)|let me know (?:if|once|when)|the only|only items?|can't wait",
        r"(?:make|confirm|with|approve) (?:the|this|that|these|those|both) (?:changes?|switch)",
        r"changed? (?:of|in) plans?|first (?:name|class)",
    )
)
_DOUBT = re.compile(
    _any_of(
        r"no|nope|nah|not|never|nevermind|none|neither|nor|nothing|cannot|\w+n't|dont|cant|wont|without",
        r"but|however|though|although|except|excluding|apart from|other than|only|(?<!let's )just",
        r"actually|instead|rather|prefer|different|another|other|wrong|incorrect|sorry|oops|meant|correction",
        r"wait|hold|stop|pause|later|tomorrow|before|first|until|once|after|when|yet",
        r"if|unless|provided|providing|assuming|as long as|so long as|on (?:the |one )?condition",
        r"maybe|perhaps|probably|possibly|might|guess|unsure|think|reconsider|second thoughts?|kidding|joking",
        r"change|switch|swap|make (?:it|that)|should be|also|add|plus|as well|too|remove|drop|skip|leave|keep",
        r"forget|scratch|ignore|disregard|undo|abort|decline|refuse|withdraw|take (?:it|that) back|my mind",
        r"(?:can|could|would|will|do) you|what|why|how",
        r"non|pas|mais|sauf|attendez|plutôt|seulement",
    )
    + "|[?¿؟❌👎]"
)


def is_yes(answer: str) -> bool:
    """
    >>> [is_yes(answer) for answer in ("Oui, merci!", "Yes, but not the lamp.", "Sure, my name is Ana.")]
    [True, False, False]
    """
    if len(answer) > MAX_LENGTH:
        return False
    # The marks with which τ²'s simulated customers end an episode are not their words.
    text = _plain(answer.replace("###STOP###", ""))
    if _DOUBT.search(_HARMLESS.sub(" ", text)):
        return False
    return bool(_ASSENT.search(text) or (re.search(_WEAK, text) and not _BRIEF.sub("", text)))


def _plain(answer: str) -> str:
    """In lower case, with one kind of apostrophe and space, and no invisible character that could split a word."""
    text = unicodedata.normalize("NFKC", answer).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.sub(r"[^\S\n]+", " ", "".join(c for c in text if unicodedata.category(c) != "Cf")).strip()
