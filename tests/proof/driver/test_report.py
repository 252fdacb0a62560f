"""The reading of Dafny's output: recorded runs of Dafny 4.11, and doctored ones that must never pass for a proof."""

import json
from pathlib import Path

import pytest

from severa.proof.driver import run_dafny
from severa.proof.report import DafnyMessage, ProofOutcome, read_messages, read_report
from severa.proof.toolchain import find_dafny

TRANSCRIPTS_FILE = Path(__file__).parents[2] / "conformance" / "transcripts.jsonl"
TRANSCRIPTS = {run["name"]: run for run in map(json.loads, TRANSCRIPTS_FILE.read_text("utf-8").splitlines())}

CSV_LOG = TRANSCRIPTS["proved"]["log"]
XML_LOG = '\ufeff<?xml version="1.0"?><boogie><method name="M"><conclusion outcome="correct" /></method></boogie>'
FINISHED = "\nDafny program verifier finished with 1 verified, "
CLEAN = FINISHED + "0 errors\n"
HARMLESS = (
    "Prover error: line 18 column 28: unknown parameter 'model_compress'\nLegal parameters are:\n  model (bool)\n"
)


def expected_outcome(run):
    return ProofOutcome.NOT_PROVED if run["name"].startswith("batch") else ProofOutcome(run["outcome"])


def replay(name):
    run = TRANSCRIPTS[name]
    return read_report(run["exit"], run["stdout"], run["stderr"], run["log"])


@pytest.mark.slow
@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_recorded_run_gets_its_outcome_through_a_dafny_4_that_replays_it(name, program, tmp_path, monkeypatch):
    run = TRANSCRIPTS[name]
    (tmp_path / "run.json").write_text(json.dumps(run))
    fake = program(
        "dafny",
        """
        if sys.argv[1:] == ["--version"]:
            print("4.11.0+fcb2042d6d043a2634f0854338c08feeaaaf4ae2")
            sys.exit()
        here = pathlib.Path(__file__).parent
        seen = [sys.argv[1:], os.listdir(), pathlib.Path("p.dfy").read_text("utf-8"), os.getcwd()]
        (here / "seen.json").write_text(json.dumps(seen))
        run = json.loads((here / "run.json").read_text())
        os.write(1, run["stdout"].encode())
        os.write(2, run["stderr"].encode())
        if run["log"] is not None:
            pathlib.Path("log.csv").write_text(run["log"])
        if run["exit"] < 0:
            os.kill(os.getpid(), 9)
        sys.exit(run["exit"])
        """,
    )
    monkeypatch.setenv("SEVERA_DAFNY", str(fake))
    dafny = find_dafny()

    report = run_dafny(dafny, run["program"], time_limit=5)

    assert report.outcome == replay(name).outcome == expected_outcome(run)
    assert report.messages == replay(name).messages
    arguments, files, text, folder = json.loads((tmp_path / "seen.json").read_text())
    # The recording also turned induction off, which severa does lemma by lemma.
    recorded = [argument for argument in run["arguments"] if argument != "--manual-lemma-induction"]
    recorded[recorded.index("--verification-time-limit") + 1] = "30"
    limited = [*recorded[3 : recorded.index("--log-format") + 2], "--resource-limit", "5000000", "p.dfy"]
    assert arguments == ["verify", "--solver-path", str(dafny.z3), *limited]
    assert (files, text) == (["p.dfy"], run["program"])
    assert not Path(folder).exists()


def test_an_error_carries_its_related_lines():
    assert replay("postcondition").messages == (
        DafnyMessage(3, "a postcondition could not be proved on this return path", ((2, "the result is above x"),)),
    )


def test_every_error_is_read():
    lines = [message.line for message in replay("ten kinds of mistake").messages]
    assert lines == [6, 7, 7, 8, 8, 8, 9, 10, 11, 13, 14, 15]


def test_warnings_and_time_outs_are_marked():
    assert [(m.line, m.warning, m.timed_out) for m in replay("proved, with a warning").messages] == [(2, True, False)]
    assert [(m.line, m.warning, m.timed_out) for m in replay("batch").messages] == [
        (11, False, False),
        (15, False, True),
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("no Z3", "Z3 not found"), ("Z3 dies", "Broken pipe"), ("Dafny crashes", "Stack overflow"), ("time-out", "limit")],
)
def test_the_detail_names_the_cause(name, cause):
    assert cause in replay(name).detail


def test_messages_of_dafny_2_3():
    assert read_messages(
        "p.dfy(7,76): Error BP5004: This loop invariant might not hold on entry.\r\n"
        "p.dfy(7,76): Related message: loop invariant violation\n"
        "p.dfy(2,17): Related location\n"
        "/usr/lib/dafny/DafnyPrelude.bpl(90,1): Related location\n"
        "p.dfy(1,6): Verification of 'Impl$$_module.__default.Cubes' timed out after 2 seconds\n"
        "p.dfy(4,0): Timed out on BP5003: A postcondition might not hold on this return path.\n"
        "(0,-1): Error: nowhere\n"
    ) == (
        DafnyMessage(7, "This loop invariant might not hold on entry.", ((2, ""),)),
        DafnyMessage(1, "Verification of 'Impl$$_module.__default.Cubes' timed out after 2 seconds", timed_out=True),
        DafnyMessage(4, "A postcondition might not hold on this return path.", timed_out=True),
        DafnyMessage(0, "nowhere"),
    )


@pytest.mark.parametrize(
    ("status", "stdout", "log", "outcome"),
    [
        (0, CLEAN, CSV_LOG, "proved"),
        (0, HARMLESS + CLEAN, XML_LOG, "proved"),
        (4, FINISHED + "10 errors\n", CSV_LOG, "not proved"),
        (4, FINISHED + "0 errors, 2 time outs\n", CSV_LOG, "gave up"),
        (4, FINISHED + "0 errors, 1 out of resource\n", CSV_LOG, "gave up"),
        (4, FINISHED + "0 errors, 1 time out, 1 out of resource\n", CSV_LOG, "gave up"),
    ],
)
def test_outcomes(status, stdout, log, outcome):
    assert read_report(status, stdout, "", log).outcome == ProofOutcome(outcome)


DOCTORED = {
    "ten errors, status 0": (0, FINISHED + "10 errors\n", "", CSV_LOG),
    "time-out, status 0": (0, FINISHED + "0 errors, 1 time out\n", "", CSV_LOG),
    "clean summary, status 4": (4, CLEAN, "", CSV_LOG),
    "clean summary, status 2": (2, CLEAN, "", CSV_LOG),
    "clean summary, then a signal": (-11, CLEAN, "", CSV_LOG),
    "inconclusive": (4, FINISHED + "0 errors, 1 inconclusive\n", "", XML_LOG),
    "solver exception": (4, FINISHED + "1 error, 1 solver exception\n", "", CSV_LOG),
    "no output": (0, "", "", CSV_LOG),
    "summary inside a line": (0, "p.dfy(1,1): Warning: " + CLEAN.lstrip(), "", CSV_LOG),
    "summary after a Unicode line break": (0, "p.dfy(1,1): Warning: \u2028" + CLEAN.lstrip(), "", CSV_LOG),
    "summary on standard error": (0, "", CLEAN, CSV_LOG),
    "two summaries": (0, CLEAN + CLEAN, "", CSV_LOG),
    "an error that the summary leaves out": (0, "p.dfy(3,0): Error: assertion might not hold\n" + CLEAN, "", CSV_LOG),
    "no log": (0, CLEAN, "", None),
    "empty log": (0, CLEAN, "", ""),
    "another kind of log": (0, CLEAN, "", "<html />"),
    "failure only in the CSV log": (0, CLEAN, "", CSV_LOG + "M (correctness),Failed,00:00:01,1,0\n"),
    "CSV log cut short": (0, CLEAN, "", CSV_LOG + "M (corr"),
    "failure only in the XML log": (0, CLEAN, "", XML_LOG.replace("correct", "timedout")),
    "member with no conclusion": (0, CLEAN, "", '<boogie><method name="M" /></boogie>'),
    "XML log cut short": (0, CLEAN, "", XML_LOG[:-9]),
    "another prover error": (0, HARMLESS + "Prover error: line 9 column 1: unknown constant x\n" + CLEAN, "", XML_LOG),
    "prover error on standard error": (0, CLEAN, "Prover error: out of memory\n", XML_LOG),
    "bad option": (1, "", "Unrecognized command or argument '--cores'.\n", None),
    "status 2 with no message": (2, "", "", None),
}


@pytest.mark.parametrize("name", DOCTORED)
def test_doctored_run_is_a_tool_failure(name):
    report = read_report(*DOCTORED[name])
    assert report.outcome == ProofOutcome.TOOL_FAILURE
    assert report.detail
