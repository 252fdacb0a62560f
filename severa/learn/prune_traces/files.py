"""`severa prune traces`: prunes every trace in a file, draws a picture of each, and says what was saved."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from severa.agents.outputs import OutputFile, OutputKind
from severa.errors import DataError, ModelError, explaining_exhaustion
from severa.learn.prune_traces.model_builder import ModelGraphBuilder
from severa.learn.prune_traces.picture import PICTURE, draw
from severa.learn.prune_traces.pruning import PAPER, PrunedTrace, PruneSettings, prune
from severa.learn.prune_traces.rows import ReasoningSpan, TraceFile, read_traces
from severa.learn.prune_traces.steps import SplitMode
from severa.models.cache import ReplyCache
from severa.models.chat import Prompt, estimate_usage
from severa.models.meter import BudgetSpent, Meter, ModelOptions
from severa.models.registry import open_chat
from severa.progress import Progress, log, reporting
from severa.rollouts.executor import stop_reason
from severa.rollouts.threads import concurrently, with_progress
from severa.settings import require
from severa.store import Store, cache_folder, digest
from severa.tasks.inputs import model_inputs
from severa.text import labelled_lines

PathLike = str | os.PathLike[str]
TokenCounter = Callable[[str], int]

_ESTIMATE = "four characters to a token"
_MODEL_WORKERS = 8
"""How many traces a model is asked about at once, by default."""
_SECONDS_BETWEEN_REPORTS = 2


@dataclass(frozen=True)
class TraceSaving:
    """What pruning did to one trace. The fields are the keys of its JSON."""

    line: int
    id: str
    field: str
    tokens_before: int
    tokens_after: int
    steps_before: int
    steps_after: int
    nodes: int
    review_nodes: int
    unplaced_steps: int
    """Those that a model could not put in the graph, and that were therefore kept."""
    failure: str
    """Why its graph could not be used, if the trace was kept whole for that."""
    picture: str | None


@dataclass(frozen=True)
class Savings:
    """What pruning did to a file of traces."""

    out: Path
    pictures: Path | None
    """The folder of pictures, if any was drawn."""
    rows: int
    each: Sequence[TraceSaving]
    counted_by: str
    """The tokenizer, or how tokens were estimated."""
    model_calls: int
    unfinished: int
    """Traces that were copied whole, because the work `stopped`."""
    stopped: str

    @property
    def tokens_before(self) -> int:
        return sum(trace.tokens_before for trace in self.each)

    @property
    def tokens_after(self) -> int:
        return sum(trace.tokens_after for trace in self.each)

    @property
    def saved(self) -> float:
        """The share of the tokens that was cut."""
        return 1 - self.tokens_after / self.tokens_before if self.tokens_before else 0.0

    @property
    def shortened(self) -> int:
        """How many traces lost a step."""
        return sum(trace.steps_after < trace.steps_before for trace in self.each)

    def __str__(self) -> str:
        steps_before = sum(trace.steps_before for trace in self.each)
        steps_after = sum(trace.steps_after for trace in self.each)
        unplaced = sum(trace.unplaced_steps for trace in self.each)
        failed = [trace for trace in self.each if trace.failure]
        rows = "1 row" if self.rows == 1 else f"{self.rows:,} rows"
        lines = [
            ("traces", f"{len(self.each):,} in {rows}; {self.shortened:,} shortened"),
            ("tokens", f"{self.tokens_before:,} -> {self.tokens_after:,}, {self.saved:.1%} cut ({self.counted_by})"),
            ("steps", f"{steps_before:,} -> {steps_after:,}"),
        ]
        if self.model_calls:
            lines.append(("model", f"{self.model_calls:,} calls"))
        if unplaced:
            lines.append(("unplaced", f"{unplaced:,} of the steps, which were kept"))
        if failed:
            lines.append(("failed", f"{len(failed):,}, kept whole; on line {failed[0].line}, {failed[0].failure}"))
        if self.stopped:
            lines.append(("stopped", f"{self.stopped}; {self.unfinished:,} more copied whole"))
        lines.append(("wrote", str(self.out)))
        if self.pictures:
            lines.append(("pictures", str(self.pictures)))
        return labelled_lines(lines, width=9)

    def to_json(self) -> dict[str, Any]:
        return {
            "traces": len(self.each),
            "shortened": self.shortened,
            "tokens_before": self.tokens_before,
            "tokens_after": self.tokens_after,
            "saved": self.saved,
            "out": str(self.out),
            "pictures": str(self.pictures) if self.pictures else None,
            "rows": self.rows,
            "each": [asdict(trace) for trace in self.each],
            "counted_by": self.counted_by,
            "model_calls": self.model_calls,
            "unfinished": self.unfinished,
            "stopped": self.stopped,
        }


@explaining_exhaustion()
def prune_traces(
    path: PathLike,
    out: PathLike,
    *,
    field: str | None = None,
    paper: bool = False,
    descendants: int = PAPER.descendants,
    depth: float = PAPER.depth,
    split: SplitMode | None = None,
    protect: bool | None = None,
    model: str | Callable[[str], str] | None = None,
    tokenizer: str | None = None,
    pictures: PathLike | bool = True,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> Savings:
    """Write the rows of `path` to `out` with their reasoning pruned.

    After Ctrl-C or a spent budget, the traces that were not reached are copied whole, and `stopped` says so.

    Args:
        path: A file of JSON rows.
        out: The file to write. It replaces only an earlier output of this function.
        field: Where a row has its reasoning, such as `a.b`. By default the usual places are searched.
        paper: Split at trigger words and protect no ancestors, unless `split` or `protect` says otherwise.
        descendants: The branch rule's k.
        depth: The depth rule's m.
        split: `sentences` or `triggers`. With a `model` the default is `triggers`, for fewer calls.
        protect: Whether to keep every ancestor of the answer.
        model: A language model to build the graphs. By default they are read from the wording.
        tokenizer: What counts the tokens: a model on the hub, its folder, or a `tokenizer.json`.
        pictures: The folder for the pictures; True for one beside `out`, and False for none.
        workers: How many traces the `model` is asked about at once.
        seed: The `model`'s seed.
        max_calls: A limit on the `model`'s calls.
        max_tokens: A limit on the `model`'s tokens.
        cache: Whether the `model`'s replies are cached.
        progress: Is given each message of progress.
    """
    path, out = Path(path), Path(out)
    settings = PruneSettings.checked(
        descendants=descendants,
        depth=depth,
        split=split or ("triggers" if paper or model else "sentences"),
        protect=not paper if protect is None else protect,
    )
    require(workers is None or workers > 0, "workers", "1 or more", workers)
    with reporting(progress):
        file = read_traces(path, field)
        if file.title:
            log.info(f"leaving out the text above the first row: {file.title[:80]}")
        options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache and model else None)
        builder = ModelGraphBuilder(open_chat(model, Path(), options)) if model else None
        count_tokens = open_token_counter(tokenizer)

        # Every file that will be written is checked before any trace is pruned.
        picture_folder = _picture_folder(pictures, out)
        picture_paths = []
        if picture_folder:
            for position, span in enumerate(file.spans):
                picture_paths.append(picture_folder / _picture_name(position, span))
        output = OutputFile(out, _earlier_output(file, field), [path])
        tokenizer_path = Path(tokenizer.removeprefix("hf:")) if tokenizer else None
        _check_outputs(output, picture_paths, path, [*model_inputs(Path(), model), tokenizer_path])

        def prune_span(span: ReasoningSpan) -> PrunedTrace:
            return prune(span.text, settings, builder=builder, answer=span.answer)

        # Without a model the work is all Python, which threads would not speed up.
        threads = (workers or _MODEL_WORKERS) if model else 1
        texts: dict[int, str] = {}
        savings: dict[int, TraceSaving] = {}
        stopped = ""
        with output.replacing() as draft:
            try:
                for position, pruned in with_progress(
                    concurrently(prune_span, file.spans, threads),
                    lambda count: f"pruned {count:,} of {len(file.spans):,} traces",
                    every_seconds=_SECONDS_BETWEEN_REPORTS,
                ):
                    span = file.spans[position]
                    picture = None
                    if picture_paths and pruned.nodes:
                        picture = _save_picture(picture_paths[position], path, span, pruned)
                    savings[position] = _saving(span, pruned, count_tokens, picture)
                    texts[position] = pruned.text
            except (KeyboardInterrupt, BudgetSpent) as reason:
                stopped = stop_reason(reason)
            draft.writelines(file.rewritten(texts))
    _remember_output(out)

    finished = [savings[position] for position in sorted(texts)]
    return Savings(
        out=out,
        pictures=picture_folder if any(trace.picture for trace in finished) else None,
        rows=file.rows,
        each=finished,
        counted_by=tokenizer or _ESTIMATE,
        model_calls=options.meter.calls,
        unfinished=len(file.spans) - len(finished),
        stopped=stopped,
    )


def open_token_counter(tokenizer: str | None) -> TokenCounter:
    """Load a tokenizer: of a model on the Hugging Face hub, a model's folder, or a `tokenizer.json`. None estimates."""
    if tokenizer is None:
        return lambda text: estimate_usage(Prompt(()), text).output_tokens
    try:
        tokenizer_class = import_module("tokenizers").Tokenizer
    except ImportError:
        raise ModelError("a real tokenizer needs another package\n  help: `pip install tokenizers`") from None
    name = tokenizer.removeprefix("hf:")
    try:
        path = Path(name).expanduser()
        if path.is_dir():
            path /= "tokenizer.json"
        is_local = path.exists() or name.startswith((".", "/", "~"))
        loaded = tokenizer_class.from_file(str(path)) if is_local else tokenizer_class.from_pretrained(name)
    except Exception as error:  # the library raises no narrower kind
        cause = str(error).strip().partition("\n")[0][:200]
        raise ModelError(f"the tokenizer `{tokenizer}` cannot be loaded: {cause}") from None
    loaded.no_truncation()
    loaded.no_padding()
    # JSON can hold half of a surrogate pair, which the tokenizer would refuse.
    return lambda text: len(loaded.encode(text.encode(errors="replace").decode(), add_special_tokens=False))


def _saving(span: ReasoningSpan, pruned: PrunedTrace, count_tokens: TokenCounter, picture: str | None) -> TraceSaving:
    return TraceSaving(
        line=span.line,
        id=span.name,
        field=span.field,
        tokens_before=count_tokens(span.text),
        tokens_after=count_tokens(pruned.text),
        steps_before=len(pruned.steps),
        steps_after=len(pruned.kept),
        nodes=pruned.nodes,
        review_nodes=pruned.review_nodes,
        unplaced_steps=pruned.graph.graph.get("unplaced", 0),
        failure=pruned.failure,
        picture=picture,
    )


def _picture_folder(pictures: PathLike | bool, out: Path) -> Path | None:
    if not isinstance(pictures, bool):
        return Path(pictures)
    return out.parent / f"{out.stem}-graphs" if pictures else None


def _picture_name(position: int, span: ReasoningSpan) -> str:
    """A file name such as `0001-pens.svg`, from the trace's position and the safe characters of its row's id."""
    words = re.findall(r"[A-Za-z0-9_]+", span.name)
    return "-".join([f"{position + 1:04}", *words])[:80] + ".svg"


def _save_picture(path: Path, source: Path, span: ReasoningSpan, pruned: PrunedTrace) -> str:
    title = f"Line {span.line}, {span.field}"
    if span.name:
        title += f": {span.name}"
    with OutputFile(path, PICTURE, [source]).replacing() as file:
        file.write(draw(pruned, title))
    return str(path)


def _check_outputs(output: OutputFile, pictures: Sequence[Path], source: Path, inputs: Sequence[Path | None]) -> None:
    """Refuse, before the work, to write where something would be lost."""
    output.check(*inputs, *pictures)
    # The first picture shows whether the folder can be written, so of the others only those that exist need a check.
    for picture in [*pictures[:1], *filter(os.path.lexists, pictures[1:])]:
        OutputFile(picture, PICTURE, [source]).check(output.path, *inputs)


# An output has the user's own format, so it can bear no mark. It is known by a hash in the cache, or else by its
# likeness to the input.


def _earlier_output(source: TraceFile, field: str | None) -> OutputKind:
    """The kind of file that pruning `source` may replace."""

    def recognises(path: Path) -> bool:
        if _output_hashes().read(_store_key(path)) == _sha256(path):
            return True
        try:
            return _is_shortened(read_traces(path, field), source)
        except DataError:
            return False

    return OutputKind("an earlier pruning of these traces", recognises)


def _remember_output(path: Path) -> None:
    """Note that this file is an output, so that it is still known as one once its input has changed."""
    with suppress(OSError):  # a cache that cannot be written must not stop the work
        _output_hashes().write(_store_key(path), _sha256(path))


def _is_shortened(file: TraceFile, source: TraceFile) -> bool:
    """Whether it is the source's first rows, or all of them, with nothing changed but for cuts in their reasoning."""
    if file.title or not _without_reasoning(source).startswith(_without_reasoning(file)):
        return False
    pairs = zip(file.spans, source.spans, strict=False)
    return all(_is_subsequence(span.text, original.text) for span, original in pairs)


def _without_reasoning(file: TraceFile) -> str:
    """The rest of a file's text. Space is left out too, since a cut may leave some at the end of a <think> block."""
    emptied = file.rewritten(dict.fromkeys(range(len(file.spans)), ""))
    return re.sub(r"\s|\\[nrt]", "", "".join(emptied))


def _is_subsequence(text: str, whole: str) -> bool:
    rest = iter(whole)
    return all(character in rest for character in text)  # each search goes on from the last match


def _output_hashes() -> Store:
    return Store(cache_folder() / "pruned-traces")


def _store_key(path: Path) -> str:
    return digest(str(path.resolve()))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
