import pytest

import severa
from programs.annotate.make_data import examples, pairs
from severa.library.dafny import annotation_fault, last_code_block, verifier_errors, verifies
from severa.tasks.examples import data_file, read_examples
from severa.tasks.losses import loss_for
from tests.support import ROOT, Scripted

FOLDER = ROOT / "programs" / "annotate"
STRIPPED, SOLVED = pairs()[0]
WEAK = SOLVED.replace("i <= n", "0 <= i")
CHEAT = STRIPPED.replace("i := 0;", "i := 0; assume false;")


@pytest.fixture(scope="module")
def agent():
    return severa.load(FOLDER / "agent.dfy")


def run(agent, model, program=STRIPPED):
    return agent.machine.run({"program": program}, {"Llm": model})


@pytest.mark.slow
@pytest.mark.dafny
def test_it_repairs_from_dafnys_errors(agent):
    model = Scripted(CHEAT, f"Here:\n```dafny\n{WEAK}```", SOLVED)
    done = run(agent, model)
    assert done.output == SOLVED
    assert [[sample.accepted for sample in call.samples] for call in done.trace.calls] == [[False, True], [True]]
    feedback = model.requests[-1].args[-1]
    assert WEAK in feedback and "`ensures i == n`" in feedback


@pytest.mark.slow
@pytest.mark.dafny
def test_a_model_that_only_cheats_gets_the_input_back(agent):
    done = run(agent, Scripted(CHEAT, None, RuntimeError("down"), "I cannot.", CHEAT))
    assert done.output == STRIPPED
    assert [call.fell_back for call in done.trace.calls] == [True] * 3
    assert len(done.trace.tools) == 1


@pytest.mark.slow
@pytest.mark.dafny
def test_a_program_that_verifies_costs_no_model_call(agent):
    model = Scripted(CHEAT)
    assert run(agent, model, SOLVED).output == SOLVED
    assert not model.requests


@pytest.mark.slow
@pytest.mark.dafny
def test_text_that_is_no_program_comes_back_unchanged(agent):
    text = "```\n/* never closed"
    assert run(agent, Scripted(SOLVED), text).output == text


@pytest.mark.slow
@pytest.mark.dafny
def test_the_loss_is_whether_dafny_verifies(agent):
    example = read_examples(data_file(agent.program), agent.program)[0]
    outputs = [{"annotated": SOLVED}, {"annotated": STRIPPED}]
    assert loss_for(agent.program, FOLDER).each([example] * 2, outputs) == [0.0, 1.0]


@pytest.mark.slow
@pytest.mark.dafny
def test_the_data_is_its_generators_and_can_be_solved():
    assert (FOLDER / "train.jsonl").read_text() == examples()
    assert [annotation_fault(*pair) for pair in pairs()] == [""] * len(pairs())
    assert verifies("".join(solved for _, solved in pairs()))


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ('include "other.dfy"', "may not include"),
        ('// \rinclude @"other.dfy"', "may not include"),
        ('/*\n#if X\n/*\n#endif\n*/ include "other.dfy" // */', "may not start with `#`"),
        ('method {:smt_option "trace", "true"} M() {}', "`smt_option`"),
        ('method { :smt_option "trace", "true"} M() {}', "an attribute starts with"),
        ('module {:options "--function-syntax:3"} M {}', "`options`"),
    ],
)
def test_text_that_could_reach_other_files_is_not_given_to_dafny(program, cause):
    errors = verifier_errors(program)
    assert errors.startswith("Dafny was not run") and cause in errors


@pytest.mark.slow
@pytest.mark.dafny
def test_a_syntax_error_is_reported_with_its_line():
    assert verifier_errors("method M()\n{ x := ; }").startswith("line 2, `{ x := ; }`")


@pytest.mark.parametrize(
    ("reply", "code"),
    [("a", "a"), ("```\na\n```", "a\n"), ("```x\na\n```\nor\n```dafny\nb\n```\nDone.", "b\n"), ("So:\n```\na", "a")],
)
def test_the_last_code_block_is_the_program(reply, code):
    assert last_code_block(reply) == code
