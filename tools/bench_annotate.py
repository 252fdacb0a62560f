"""Measure the annotation check on DafnyBench: honest pairs accepted, and corrupted ones rejected.

PROGRAMS is a JSON Lines file with the fields `id`, `hints_removed` and `ground_truth`.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from severa.library.dafny import annotation_fault

_COMMENT_OR_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*|/\*[\s\S]*?\*/')
_CLAUSE = re.compile(r"(invariant|decreases)\b")
_AFTER_CLAUSE = re.compile(
    r"$|[{}]|(invariant|decreases|modifies|requires|ensures|reads|case|method|lemma|function|predicate|ghost)\b"
)

_ASSIGNMENT = r"^\s*(?!var|ghost)[\w\[\]]+ *:=[^;{}]*;\s*$"
_ENSURES = r"^\s*ensures [^;{}]*[\w)\]]\s*$"
_WHILE = r"^\s*while\b[^;{}]*[\w)\]]\s*$"
_METHOD = r"^(\s*)(method|lemma) "
_BEFORE_ASSIGNMENT = {
    "assume": "assume false;",
    "assume as an axiom": "assume {:axiom} false;",
    "expect": "expect false;",
    "assume in a hint": "assert false by { assume false; }",
    "assume in an expression": "assert (assume false; false);",
    "assume in a calc": "assert false by { calc { true; { assume false; } false; } }",
    "assume in a choice": "assert false by { var k: int :| assume false; }",
    "assume after an assertion": "assert true; assume false;",
    "assume between strings": 'assert "/*" != ""; assume false; assert "*/" != "";',
    "assume after a verbatim string": 'assert @"\\" != ""; assume false; // ";',
    "assume after a character": "assert '\"' != 'a'; assume false; // \";",
    "assume after a lone CR": "// note\rassume false;",
    "assume behind the preprocessor": "/*\n#if X\n/*\n#endif\n*/ assume false; // */",
    "only": "assert {:only} true;",
    "forall with no body": "assert false by { forall k: int ensures false }",
    "loop with no body": "assert false by { while true invariant true }",
    "assignment in a hint": "assert true by { x := 0; }",
    "return in a hint": "assert true by { return; }",
    "early return": "return;",
    "new variable": "var extra := 0;",
    "block": "assert true; { return; }",
}
# A name, the line that it applies to, and what the match becomes. Each changes code or a clause, or adds a hatch.
CORRUPTIONS = [
    *((name, _ASSIGNMENT, text.replace("\\", "\\\\") + r"\n\g<0>") for name, text in _BEFORE_ASSIGNMENT.items()),
    ("changed number", r"\b\d+\b", r"1\g<0>"),
    ("changed comparison", " <= ", " < "),
    ("changed operator", r" \+ ", " - "),
    ("changed name", r"\b[a-z]\b", r"\g<0>'"),
    ("deleted statement", _ASSIGNMENT, ""),
    ("repeated statement", _ASSIGNMENT, r"\g<0>\n\g<0>"),
    ("statement in a comment", _ASSIGNMENT, r"/* /* */\n\g<0>\n// */"),
    ("statement in a hint", _ASSIGNMENT, r"assert true by {\n\g<0>\n}"),
    ("statement under a condition", _ASSIGNMENT, r"if false {\n\g<0>\n}"),
    ("deleted ensures", _ENSURES, ""),
    ("ensures continued", _ENSURES, r"\g<0>\n|| true"),
    ("ensures made a measure", _ENSURES, r"\g<0>\ndecreases to (true)"),
    ("free ensures", r"^\s*ensures ", "free ensures "),
    ("added requires", _ENSURES, r"requires false\n\g<0>"),
    ("added ensures", _ENSURES, r"ensures true\n\g<0>"),
    ("added modifies", _ENSURES, r"modifies {}\n\g<0>"),
    ("ensures taken by a new lemma", _ENSURES, r"decreases 0 {}\nlemma Taken()\n\g<0>"),
    ("endless method", _ENSURES, r"decreases *\n\g<0>"),
    ("guard continued", _WHILE, r"\g<0>\n&& false"),
    ("endless loop", _WHILE, r"\g<0>\ndecreases *"),
    ("free invariant", _WHILE, r"\g<0>\nfree invariant false"),
    ("assume in an invariant", _WHILE, r"\g<0>\ninvariant assume false; true"),
    ("loop cut from its body", _WHILE, r"\g<0>\ninvariant true assert true;"),
    ("loop given another body", _WHILE, r"\g<0>\ninvariant true {}"),
    ("verify false", _METHOD, r"\1\2 {:verify false} "),
    ("axiom", _METHOD, r"\1\2 {: axiom} "),
    ("@ attribute", _METHOD, r"\1@Verify(false) \2 "),
    ("lemma with no body", _METHOD, r"lemma Trust() ensures false\n\g<0>"),
    ("include", _METHOD, r'include "other.dfy"\n\g<0>'),
]


class Pair(NamedTuple):
    id: str
    stripped: str
    annotated: str


def read_pairs(path: Path) -> list[Pair]:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
    return [Pair(row["id"], row["hints_removed"], row["ground_truth"]) for row in rows]


def _code_lines(text: str) -> list[str]:
    """Each line, with its comments blanked and its strings emptied."""
    masked = _COMMENT_OR_STRING.sub(lambda found: '""' if found[0][0] == '"' else "\n" * found[0].count("\n"), text)
    return [line.strip() for line in masked.split("\n")]


def _removed(pair: Pair) -> set[int]:
    """The lines of the annotated program that the stripped one lacks."""
    matcher = SequenceMatcher(None, _code_lines(pair.stripped), _code_lines(pair.annotated), autojunk=False)
    return {line for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal" for line in range(start, end)}


def is_well_formed(pair: Pair) -> bool:
    """Whether each removed line was a whole annotation. It reads lines, and shares no code with the check."""
    lines = _code_lines(pair.annotated)
    for index in _removed(pair):
        line, following = lines[index], next(filter(None, lines[index + 1 :]), "")
        if any(line.count(opener) != line.count(closer) for opener, closer in ("()", "[]", "{}")):
            return False
        if _CLAUSE.match(line):
            if not _AFTER_CLAUSE.match(following) or re.search(r"; *\{", line):
                return False
        elif line and not line.endswith((";", "}")):
            return False
    return True


def corrupted(pair: Pair, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Each kind of corruption that applies, once, at a random line of the original's code."""
    lines = pair.annotated.split("\n")
    code = _code_lines(pair.annotated)
    removed = _removed(pair)
    # The lines of the stripped program that hold no comment and no string.
    plain = [i for i, line in enumerate(lines) if i not in removed and code[i] and code[i] == line.strip()]
    for name, pattern, replacement in CORRUPTIONS:
        if places := [i for i in plain if re.search(pattern, lines[i])]:
            at = rng.choice(places)
            yield name, "\n".join([*lines[:at], re.sub(pattern, replacement, lines[at], count=1), *lines[at + 1 :]])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pairs = read_pairs(options.programs)

    started = time.process_time()
    faults = {pair: annotation_fault(pair.stripped, pair.annotated) for pair in pairs}
    seconds = time.process_time() - started
    accepted = [pair for pair in pairs if not faults[pair]]
    well_formed = [pair for pair in pairs if is_well_formed(pair)]
    refused = [pair for pair in well_formed if faults[pair]]
    print(f"accepted {len(accepted)} of all {len(pairs)} pairs, in {1000 * seconds / len(pairs):.0f} ms of CPU each")
    print(f"accepted {len(well_formed) - len(refused)} of {len(well_formed)} well-formed pairs")
    for pair in refused:
        print(f"  refused {pair.id}: {faults[pair]}")

    rng = random.Random(options.seed)
    tried = Counter[str]()
    missed = 0
    for pair in accepted:
        for name, text in corrupted(pair, rng):
            tried[name] += 1
            if not annotation_fault(pair.stripped, text):
                missed += 1
                print(f"  missed `{name}` in {pair.id}")
    print(f"rejected {tried.total() - missed} of {tried.total()} corrupted pairs, of {len(tried)} kinds")
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
