"""When a page may say that an agent is proved, and what it does with damaged records."""

import json
import random
import shutil

import pytest

import severa
from severa.errors import UsageError
from severa.report.page.fit import FitPlotter
from severa.report.page.guarantee import unproved
from severa.report.page.runs import list_runs
from tests.support import ROOT, program_of
from tests.support import severa as command

TICKETS, FORMATS = ROOT / "programs" / "refund" / "tickets.csv", sorted(ROOT.glob("tests/agents/format_*/"))


def standing(path):
    [part] = severa.write_report(path, path.parent / "page.html").parts
    assert ("proved this" in (path.parent / "page.html").read_text()) == (part.guarantee.standing == "proved")
    return part.guarantee.standing


def weaken(path):
    path.write_text(path.read_text().replace("days > 30", "days > 300"))


@pytest.fixture
def record(tmp_path, refund_bundle):
    models = {"Llm": lambda *_: {"kind": "Refund", "cents": 4_000}}
    severa.evaluate_agent(refund_bundle, TICKETS, models=models, out=tmp_path / "eval")
    return tmp_path / "eval" / "evaluation.jsonl"


@pytest.mark.slow
@pytest.mark.dafny
def test_an_edited_bundle_has_no_guarantee_and_nor_has_its_record(refund_bundle, record):
    assert standing(refund_bundle) == standing(record) == "proved"
    weaken(refund_bundle / "agent.dfy")
    assert standing(refund_bundle) == standing(record) == "changed"


@pytest.mark.slow
@pytest.mark.dafny
def test_an_edited_record_has_no_guarantee(record):
    weaken(record)
    assert standing(record) == "changed"


@pytest.mark.slow
def test_the_trusted_list_is_read_from_the_program(tmp_path):
    bundle = shutil.copytree(FORMATS[0], tmp_path / "bundle")
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps({**manifest, "trusted": []}))
    [part] = severa.write_report(bundle).parts
    assert [name for name, _ in part.guarantee.trusted] == [item["name"] for item in manifest["trusted"]] != []


@pytest.mark.slow
@pytest.mark.parametrize("bundle", FORMATS, ids=lambda path: path.name)
def test_every_format_of_bundle_is_reported_whole(bundle, tmp_path):
    [part] = severa.write_report(bundle, tmp_path / "page.html").parts
    assert part.guarantee.standing == "proved" and not part.notices


@pytest.mark.slow
@pytest.mark.dafny
def test_an_edit_to_an_included_file_counts(tmp_path):
    (rule := tmp_path / "rule.dfy").write_text("predicate Small(y: int) { y <= 10 }")
    agent = 'include "rule.dfy"\nmethod {:agent} A(x: int) returns (y: int) ensures Small(y) { y := 10; }'
    (tmp_path / "a.dfy").write_text(agent)
    (data := tmp_path / "data.csv").write_text("x,y\n1,10\n")
    severa.evaluate_agent(tmp_path / "a.dfy", data, out=tmp_path / "eval")
    assert standing(tmp_path / "eval") == "proved"
    rule.write_text(rule.read_text().replace("10", "5"))
    assert standing(tmp_path / "eval") == "changed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "change", "notice"),
    [
        (
            "manifest.json",
            lambda text: text.replace('"violations": 0', '"violations": 4'),
            "something trusted is false",
        ),
        ("weights.json", None, "has lost its weights.json"),
        ("history.json", lambda text: text[:50], "history.json is damaged"),
    ],
)
def test_a_bundle_in_trouble_says_so(tmp_path, file, change, notice):
    path = shutil.copytree(FORMATS[0], tmp_path / "bundle") / file
    path.write_text(change(path.read_text())) if change else path.unlink()
    [part] = severa.write_report(path.parent).parts
    assert [notice in one.text for one in part.notices] == [True]


def test_an_authors_words_are_never_given_as_the_promise():
    small = "/** y is small. */ predicate Small(y: int) { y < 9 }"
    clauses = 'ensures Small(y) ensures Small(y - 100) ensures {:error "it is over n"} y <= n'
    found = unproved(program_of(f"{small} method {{:agent}} A(n: int) returns (y: int) {clauses}")).ensures
    assert [(one.words, one.said) for one in found] == [
        ("", "y is small."),
        ("", ""),
        ("`y` is at most `n`.", "it is over n"),
    ]


def test_no_other_name_in_the_maths_module_is_run_unasked():
    program = program_of(
        'function {:extern "severa.library.math", "Fraction"} Same(x: real): real\n'
        "method {:agent} A(x: real) returns (y: real) { y := Same(x); }"
    )
    [note] = FitPlotter(None, run_externs=False).blocks(FORMATS[0], program)
    assert "--run-externs" in note.text


def test_a_blank_move_keeps_its_own_rejection():
    def step(rule):
        sample = {"accepted": False, "value": 1, "text": "", "clause": rule, "reason": "no"}
        return [{"samples": [sample], "fell_back": False}]

    said = [("user", "Hi"), ("assistant", ""), ("user", "Hello?"), ("assistant", "Yes.")]
    row = {
        "id": 1,
        "messages": [{"role": role, "content": text} for role, text in said],
        "steps": [step("A"), step("B")],
    }
    _, fold = list_runs([row])
    assert [(turn.number, turn.before[0].rule) for turn in fold.blocks if turn.before] == [("1", "A"), ("3", "B")]


@pytest.mark.slow
@pytest.mark.dafny
def test_a_trace_never_overwrites_the_data(refund_bundle, tmp_path):
    data = shutil.copy(TICKETS, tmp_path / "tickets.csv")
    for trace, cause in ((data, "is the input"), (data / "trace.jsonl", "is not a folder")):
        done = command("eval", refund_bundle, "--data", data, "--trace", trace)
        assert done.returncode == 2 and cause in done.stderr
    assert data.read_bytes() == TICKETS.read_bytes()


def test_a_prefix_is_not_called_smaller():
    program = program_of("method {:agent} A(a: string, n: int) returns (b: string) ensures a <= b ensures n <= |b|")
    assert [clause.words for clause in unproved(program).ensures] == ["", "`n` is at most `|b|`."]


@pytest.mark.slow
@pytest.mark.dafny
def test_a_bundles_own_code_runs_only_if_that_is_asked(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\ndef half(x): return x / 2")
    spec = 'function {:extern "own", "half"} Half(x: real): real\n'
    (tmp_path / "a.dfy").write_text(spec + "method {:agent} A(x: real, z: int) returns (y: real) { y := Half(x); }")
    (tmp_path / "data.csv").write_text("x,z,y\n1,1,0.5\n2,5,1\n")
    assert command("synthesize", "a.dfy", "--out", "a", cwd=tmp_path).returncode == 0
    (tmp_path / "ran").unlink(missing_ok=True)
    for flags in ([], ["--run-externs"]):
        assert command("report", "a", "--data", "data.csv", *flags, cwd=tmp_path).returncode == 0
        assert (tmp_path / "ran").exists() == ("Along z" in (tmp_path / "a.html").read_text()) == bool(flags)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_record_of_any_shape_gives_a_page_or_an_error(record, tmp_path):
    def damaged(value):
        if not (isinstance(value, dict | list) and value) or rng.random() < 0.15:
            return rng.choice([None, -1, 1e308, "<", [], {}, [[]], True])
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        (changed := value.copy())[key] = damaged(value[key])
        return changed

    rng, rows, outcomes = random.Random(0), [json.loads(row) for row in record.read_text().splitlines()[:4]], set()
    for _ in range(120):
        at = rng.choice([0, 1])
        record.write_text("\n".join(json.dumps(damaged(row) if n == at else row) for n, row in enumerate(rows)))
        try:
            outcomes.add(bool(severa.write_report(record, tmp_path / "page.html").parts[0].notices))
        except UsageError:
            outcomes.add(None)
    assert outcomes == {None, True, False}


@pytest.mark.slow
@pytest.mark.dafny
def test_what_cannot_be_reported_is_refused_and_nothing_is_overwritten(record, tmp_path):
    (tmp_path / "empty").mkdir()
    for path, cause in (("empty", "nothing to report"), ("absent", "cannot read"), (TICKETS, "neither a record")):
        with pytest.raises(UsageError, match=cause):
            severa.write_report(tmp_path / path, tmp_path / "page.html")
    with pytest.raises(UsageError, match="is the input"):
        severa.write_report(record, record)
    record.write_text(record.read_text().replace('"format": 1', '"format": 2', 1))
    with pytest.raises(UsageError, match="from a later severa"):
        severa.write_report(record)
    record.write_text("my own notes")
    with pytest.raises(UsageError, match="not a record of severa's"):
        severa.evaluate_agent(tmp_path / "refund", TICKETS, models={"Llm": lambda *_: "Escalate"}, out=record.parent)
    assert record.read_text() == "my own notes" and not (tmp_path / "page.html").exists()
