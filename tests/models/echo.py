"""`echo:TEXT`: a kind of model that always says TEXT. This module is all that a new kind needs, beside its line."""

from severa.models.chat import Completion, estimate_usage
from severa.models.kinds import LanguageModelKind


class EchoKind(LanguageModelKind):
    placeholder = "TEXT"

    def open_backend(self, name, *, folder, seed, seconds):
        return EchoChat(name)


class EchoChat:
    def __init__(self, text):
        self.text = text
        self.identity = f"echo:{text}"

    def complete(self, prompt):
        return Completion(self.text, estimate_usage(prompt, self.text))
