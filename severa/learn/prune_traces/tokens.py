"""Counts tokens."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from severa.errors import ModelError
from severa.models.chat import Prompt, estimate_usage

ESTIMATE = "four characters to a token"


def open_counter(tokenizer: str | None) -> Callable[[str], int]:
    """`tokenizer` is a model on the Hugging Face hub, a model's folder, or a `tokenizer.json`. None estimates."""
    if tokenizer is None:
        return lambda text: estimate_usage(Prompt(()), text).output_tokens
    try:
        reader = import_module("tokenizers").Tokenizer
    except ImportError:
        raise ModelError("a real tokenizer needs another package\n  help: `pip install tokenizers`") from None
    name = tokenizer.removeprefix("hf:")
    try:
        path = Path(name).expanduser()
        path = path / "tokenizer.json" if path.is_dir() else path
        local = path.exists() or name.startswith((".", "/", "~"))
        opened = reader.from_file(str(path)) if local else reader.from_pretrained(name)
    except Exception as error:  # the library raises no narrower kind
        cause = str(error).strip().partition("\n")[0][:200]
        raise ModelError(f"the tokenizer `{tokenizer}` cannot be loaded: {cause}") from None
    opened.no_truncation()
    opened.no_padding()
    return lambda text: len(opened.encode(text.encode(errors="replace").decode(), add_special_tokens=False))
