"""The `confidence` of an evaluation's figures as text for people."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Figures = Mapping[str, Any]


def confidence_lines(figures: Figures | None) -> list[str]:
    if figures is None:
        return []
    if not figures["runs"]:
        return ["confidence: none, since no guard had an answer to assess"]
    title = f"confidence in {figures['runs']} runs, out of sample"
    return [title, *(f"  {label:<11} {text}" for label, text in _rows(figures))]


def _rows(figures: Figures) -> Iterator[tuple[str, str]]:
    if figures["bank"]:
        yield "bank", f"{figures['bank']}: {figures['records']:,} records, {figures['added']:,} from this evaluation"
    else:
        yield "bank", "none: these examples served as each other's experience, and were not kept"
    if figures["graded"]:
        yield from _graded(figures)
    else:
        yield "AUROC", "none: no run could be graded"
    suggested = figures["suggested"]
    right = "" if suggested["accuracy"] is None else f", and {_right(suggested)} of those are right"
    mark = f"{{:abstain {suggested['threshold']}}}"
    yield (
        "threshold",
        f"for {suggested['target'] * 100:g}% coverage, {mark}: it answers {suggested['coverage']:.1%}{right}",
    )


def _graded(figures: Figures) -> Iterator[tuple[str, str]]:
    spans, parts = figures["intervals"], {name: part for name, part in figures["parts"].items() if part}
    if figures["auroc"] is None:
        yield "AUROC", f"none: every answer was {'right' if figures['all']['accuracy'] else 'wrong'}"
    else:
        each = ", ".join(f"{name} {part['auroc']:.3f}" for name, part in parts.items() if part["auroc"] is not None)
        yield "AUROC", f"{_span(figures['auroc'], spans['auroc'], '.3f')}; alone: {each}"
    means = f"mean confidence {figures['mean']:.1%}, right {_right(figures['all'])}"
    yield "ECE", f"{_span(figures['ece'], spans['ece'], '.3f')}; {means}"
    yield "coverage", " ".join(f"{point['coverage']:>6.0%}" for point in figures["risk_coverage"])
    yield "risk", " ".join(f"{point['risk']:>6.1%}" for point in figures["risk_coverage"])
    yield "AURC", _span(figures["aurc"], spans["aurc"], ".3f")
    if figures["delivered"] != figures["all"] and figures["delivered"]["accuracy"] is not None:
        yield "delivered", f"{_right(figures['delivered'])} right, of the runs that did not abstain"


def _right(figures: Figures) -> str:
    return _span(figures["accuracy"], figures["interval"], ".1%")


def _span(value: float, interval: Sequence[float] | None, style: str) -> str:
    return f"{value:{style}}" + (f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")
