"""Two policies to imitate. Each has the same ten replies' worth of entropy for a question."""

from itertools import cycle

_digits = cycle("0123456789")


def reads(question):
    return question + next(_digits)


def ignores(question):
    return "x" + next(_digits)
