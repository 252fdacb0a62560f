"""Whether a customer's answer is a plain yes. A missed yes costs one more question, so every doubt counts as a no."""

import re
import unicodedata

MAX_LENGTH = 2_000
"""A longer answer says more than yes."""


def _any_of(*phrases: str) -> str:
    return rf"\b(?:{'|'.join(phrases)})(?![\w'])"


_YES = _any_of("yes+", "yeah?", "yep", "yup", "affirmative", r"confirmed(?=[.,!])", "oui", "d'accord")
# What follows must refer to the summary, as it does not in "Do it yourself" or "I confirm my email".
_PROCEED = (
    _any_of(
        r"(?:please |just |you (?:can|may) |let's )?(?:go ahead|proceed|go for it|do it)",
        r"(?:i|we) (?:do |hereby )?(?:confirm|agree(?: to)?|approve|accept)",
        r"i(?:'d| would) like to proceed",
    )
    + r"(?! (?!with|and|as|please|now|then|thank|the|that|this|it|all|both|everything)\w)"
)
# These also open sentences that agree to nothing, as in "Sure, my email is...", so they must be the whole answer.
_WEAK = _any_of(
    "y|si|sí|ja|sim",
    "ok|okay|(?:i'm |i am )?sure(?: thing)?|alright|all right|fine|confirm|confirmed|agreed|approved",
    "absolutely|definitely|exactly|of course|certainly|i do|(?:please )?do (?:that|so)|please do",
    "(?:(?:that|this|it|everything) )?(?:all )?(?:sounds|looks) (?:good|great|right|correct|fine)(?: to me)?",
    "(?:that|this|it|everything)(?:'s| is) (?:all )?(?:right|correct|fine)|(?:all )?correct|that works(?: for me)?",
)
_COURTESY = _any_of("please|thanks|thank you|merci|gracias|danke|great|perfect|(?:so|very) much|oh|um|well|hi")
_ASSENT = re.compile(rf"(?:^|[.!:\n]|(?:{_WEAK}|{_COURTESY}),?)\W{{0,8}}(?:and )?(?:{_YES}|{_PROCEED})")
_BRIEF = re.compile(rf"{_WEAK}|{_COURTESY}|[\s.,!*\"👍]")

# Phrases that hold a word of doubt and mean no such thing.
_HARMLESS = re.compile(
    _any_of(
        r"no (?:problem|worries|longer (?:need|needed)|(?:other|further|more) (?:changes|items))|not a problem",
        r"do(?:n't| not) need (?:it|them) any ?more|by mistake",
        r"nothing (?:else|more)|let me know (?:if|once|when)|can't wait|(?:is|are|(?:that|it)'s) the only",
        r"(?:that|this|it)(?:'s| is) (?:exactly )?what (?:i|we)(?: want(?:ed)?| need| asked for|'d like| would like)",
        r"(?:make|confirm|with|approve) (?:the|this|that|these|those|both) (?:\w+ )?(?:changes?|switch)(?! to\b)",
        r"changed? (?:of|in) plans?|first name",
    )
)
_DOUBT = re.compile(
    _any_of(
        r"no+|nope|nah|not|never|nevermind|nvm|none|neither|nor|nothing|cannot|\w+n't|without|minus|disagree",
        r"(?:do|does|did|is|are|was|ca|wo|would|should)nt|yeah,? right",
        r"but|however|though|although|except|excluding|apart from|other than|only|(?<!let's )just",
        r"actually|instead|rather|prefer|different|another|other|wrong|incorrect|sorry|oops|meant|correction",
        r"mistake|typo|error|outdated|missing|missed|forgot",
        r"wait|hold|hang on|(?:a|one) (?:moment|minute|sec|second)|let me (?:check|see|ask)|stop|pause",
        r"later|tomorrow|next (?:week|month)|before|first|until|once|after|when|yet",
        r"if|unless|provided|providing|assuming|as long as|so long as|on (?:the |one )?condition",
        r"maybe|perhaps|probably|possibly|might|guess|unsure|think|reconsider|second thoughts?|kidding|joking|jk",
        r"change|switch|swap|make (?:it|that)|should be|also|add|plus|as well|too|remove|drop|skip|leave|keep",
        rf"{_YES},? (?:and(?! {_COURTESY}| {_PROCEED})|use|pay|(?:send|refund) (?:it )?to|the \w+ one)",
        r"forget|scratch|ignore|disregard|undo|abort|decline|refuse|withdraw|take (?:it|that) back|my mind",
        r"cancel (?:that|this|the|my) request|transfer me|human|supervisor|manager",
        r"(?:can|could|would|will|do) you|(?:can|could|should) i|(?<=[,.] )(?:is|does|will) (?:it|that|this)",
        r"what|why|how|non|pas|mais|sauf|attendez|plutôt|seulement|pero|nein|nicht|aber",
    )
    + "|[?¿؟❌🚫👎]"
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
