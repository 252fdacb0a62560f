"""`severa prune traces`: prunes every trace in a file."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from severa.agents.outputs import Output
from severa.errors import explaining_exhaustion
from severa.learn.prune_traces.annotator import Annotator
from severa.learn.prune_traces.earlier import pruned_from, remember
from severa.learn.prune_traces.picture import PICTURE, draw
from severa.learn.prune_traces.pruning import Pruned, prune
from severa.learn.prune_traces.rows import Thought, read_traces
from severa.learn.prune_traces.savings import INTERRUPTED, Savings, TraceSaving
from severa.learn.prune_traces.settings import PAPER, PruneSettings, Split
from severa.learn.prune_traces.tokens import ESTIMATE, open_counter
from severa.learn.rl.signals.settings import require
from severa.models.cache import ReplyCache
from severa.models.meter import BudgetSpent, Meter
from severa.models.registry import ModelOptions, open_chat
from severa.rollouts.workers import concurrently
from severa.tasks.inputs import model_inputs

PathLike = str | os.PathLike[str]
_SECONDS_BETWEEN_REPORTS = 2


@explaining_exhaustion()
def prune_traces(
    path: PathLike,
    out: PathLike,
    *,
    field: str | None = None,
    paper: bool = False,
    descendants: int = PAPER.descendants,
    depth: float = PAPER.depth,
    split: Split | None = None,
    protect: bool | None = None,
    model: str | Callable[[str], str] | None = None,
    tokenizer: str | None = None,
    pictures: PathLike | bool = True,
    workers: int | None = None,
    seed: int = 0,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    cache: bool = True,
    progress: Callable[[str], None] = lambda _: None,
) -> Savings:
    """Write the rows of `path` to `out` with their reasoning pruned. The options are those of the command.

    After Ctrl-C or a spent budget, the traces that were not reached are copied whole, and `stopped` says so.
    """
    path, out = Path(path), Path(out)
    split = split or ("triggers" if paper or model else "sentences")
    settings = PruneSettings(descendants, depth, split, not paper if protect is None else protect)
    require(workers is None or workers > 0, "workers", "1 or more", workers)
    file = read_traces(path, field)
    if file.title:
        progress(f"leaving out the text above the first row: {file.title[:80]}")
    options = ModelOptions(seed, Meter(max_calls, max_tokens), ReplyCache() if cache and model else None)
    builder = Annotator(open_chat(model, Path(), options)) if model else None
    count = open_counter(tokenizer)
    folder = (out.parent / f"{out.stem}-graphs" if pictures else None) if isinstance(pictures, bool) else Path(pictures)

    def work(thought: Thought) -> Pruned:
        return prune(thought.text, settings, builder=builder, answer=thought.answer)

    texts, each, stopped, reported = dict[int, str](), dict[int, TraceSaving](), "", time.monotonic()
    places = [folder / _picture_name(*numbered) for numbered in enumerate(file.thoughts)] if folder else []
    used = [*model_inputs(Path(), model), Path(tokenizer.removeprefix("hf:")) if tokenizer else None]
    output = Output(out, pruned_from(file, field), [path])
    output.check(*used, *places)
    for place in [*places[:1], *filter(os.path.lexists, places[1:])]:
        Output(place, PICTURE, [path]).check(out, *used)
    with output.replacing() as draft:
        try:
            for position, pruned in concurrently(work, file.thoughts, (workers or 8) if model else 1):
                thought = file.thoughts[position]
                picture = _save_picture(places[position], path, thought, pruned) if folder and pruned.nodes else None
                each[position] = _saving(thought, pruned, count, picture)
                texts[position] = pruned.text
                if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    progress(f"pruned {len(each):,} of {len(file.thoughts):,} traces")
                    reported = time.monotonic()
        except (KeyboardInterrupt, BudgetSpent) as reason:
            stopped = str(reason) or INTERRUPTED
        draft.writelines(file.rewritten(texts))
    remember(out)
    done = [each[position] for position in sorted(texts)]
    drawn = folder if any(one.picture for one in done) else None
    left = len(file.thoughts) - len(done)
    return Savings(out, drawn, file.rows, done, tokenizer or ESTIMATE, options.meter.calls, left, stopped)


def _saving(thought: Thought, pruned: Pruned, count: Callable[[str], int], picture: str | None) -> TraceSaving:
    sizes = count(thought.text), count(pruned.text), len(pruned.steps), len(pruned.kept)
    nodes = pruned.nodes, pruned.review_nodes, pruned.graph.graph.get("unplaced", 0)
    return TraceSaving(thought.line, thought.name, thought.field, *sizes, *nodes, pruned.failure, picture)


def _picture_name(position: int, thought: Thought) -> str:
    return "-".join([f"{position + 1:04}", *re.findall(r"[A-Za-z0-9_]+", thought.name)])[:80] + ".svg"


def _save_picture(path: Path, source: Path, thought: Thought, pruned: Pruned) -> str:
    title = f"Line {thought.line}, {thought.field}"
    if thought.name:
        title += f": {thought.name}"
    with Output(path, PICTURE, [source]).replacing() as file:
        file.write(draw(pruned, title))
    return str(path)
