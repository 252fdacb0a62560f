"""First errors in `eval`, `replay` and `judge`, and in what a planner is told."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import severa
from severa.cli.main import main
from severa.first_error.mistakes import first_error
from severa.first_error.reports import first_errors_of_episodes
from severa.proof.gate import read_program
from severa.rollouts.datasets import ExampleDataset, TaskDataset
from severa.rollouts.unguarded import UnguardedMachine
from severa.runtime.machine import Machine
from severa.search.llm.feedback import ask_for_improvement
from severa.search.problem import SearchAttempt, SearchCandidate
from severa.tasks.examples import Example
from tests.conversations.replay.messages import DESK, SIGN_IN, UNREAD, says, used, user
from tests.support import Scripted, example
from tests.tasks.environments import desk

SAMPLE = Path(__file__).parent / "runs.jsonl"
ENVIRONMENT, JUDGE = "python:tests.tasks.environments.desk:Desk", f"python:{__name__}:blames_the_first"
PROGRAM = read_program(DESK / "agent.dfy")
SIGNS_IN, BYE = {"kind": "SignIn", "email": "ann@example.com"}, {"kind": "Say", "text": "Bye."}
TICKET = {"ticket": "Broken.", "paid": 500, "days": 3}


def blames_the_first(prompt):
    return '{"analysis": "It rushed.", "wrong": [0]}'


def command(*args):
    done = CliRunner().invoke(main, [*map(str, args)])
    assert not done.exception or isinstance(done.exception, SystemExit), done.exception
    return done


def written(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def attempt(*replies, machine=Machine):
    task = desk.Desk().tasks("test")[0]
    return TaskDataset(desk.Desk()).run(machine(PROGRAM), {"Llm": Scripted(*replies)}, task)


def cancelling(id):
    return SIGNS_IN, {"kind": "LookUp", "id": id}, {"kind": "Cancel", "id": id}, BYE


@pytest.mark.parametrize(
    ("replies", "machine", "expected"),
    [
        (cancelling("A"), Machine, None),
        (cancelling("B"), Machine, (7, "unfinished")),
        ([{"kind": "Cancel", "id": "A"}, BYE], UnguardedMachine, (1, "breach")),
        ([SIGNS_IN, {"kind": "Nonsense"}], Machine, (3, "fallback")),
        ([{"kind": "Nonsense"}], UnguardedMachine, (1, "breach")),
        ([*cancelling("B")[:3], *cancelling("A")[1:]], Machine, (5, "wrong write")),
    ],
)
def test_an_attempt(replies, machine, expected):
    done = attempt(*replies, machine=machine)
    found = first_error(done, environment=desk.Desk())
    assert (found and (found.step, found.kind)) == expected
    assert not found or found.site == done.calls[0].site


@pytest.mark.parametrize(
    ("cents", "machine", "expected"),
    [
        (432, Machine, None),
        (1, Machine, (1, "wrong answer")),
        (-1, Machine, (0, "fallback")),
        (-1, UnguardedMachine, (0, "breach")),
    ],
)
def test_a_trial_s_wording_leaves_out_its_answer(cents, machine, expected):
    program = example("refund")
    right = Machine(program).run(TICKET, {"Llm": Scripted({"kind": "Refund", "cents": 432})}).outputs
    models = {"Llm": Scripted({"kind": "Refund", "cents": cents})}
    trial = ExampleDataset().run(machine(program), models, Example(TICKET, right, 1))
    found = first_error(trial)
    assert (found and (found.step, found.kind)) == expected
    assert not found or ("432" not in str(found) and "432" in found.expected)


def test_a_planner_sees_the_moves_up_to_a_task_s_first_error():
    own, failed = SearchAttempt(SearchCandidate("", ""), "proved"), attempt(*cancelling("B")[:3], *cancelling("A")[1:])
    scores = TaskDataset(desk.Desk()).scores(Machine(PROGRAM), [attempt(*cancelling("A")), failed])
    told = ask_for_improvement(own, [(own, scores)], first_error, desk.Desk())
    assert told.count("Failed task") == 1 and "step 3:" in told and "step 7:" not in told
    assert '`Cancel({"id": "B"})` made a change that the task does not ask for' in told


@pytest.mark.slow
@pytest.mark.dafny
def test_eval_lists_them_in_text_json_and_traces(tmp_path, refund_bundle):
    data = written(
        tmp_path / "data.jsonl", [{**TICKET, "d": "Escalate"}, {**TICKET, "d": {"kind": "Refund", "cents": 9}}]
    )
    options = ["eval", refund_bundle, "--data", data, "--model", f"Llm=python:{__name__}:escalates"]
    assert 'line 2, step 1 (exact): the result {"d": "Escalate"} is wrong; expected' in command(*options).stdout
    done = command(*options, "--judge", JUDGE, "--json", "--trace", tmp_path / "trace.jsonl")
    assert json.loads(done.stdout)["first_errors"]["counts"] == {"judged": 2}
    rows = [json.loads(line)["first_error"] for line in (tmp_path / "trace.jsonl").read_text().splitlines()]
    assert [(row["step"], row["reason"], bool(row["note"])) for row in rows] == [
        (0, "It rushed.", False),
        (0, "It rushed.", True),
    ]


def escalates(instructions, ticket, paid):
    return "Escalate"


@pytest.mark.slow
@pytest.mark.dafny
def test_a_judge_that_fails_or_runs_out_loses_no_result(tmp_path, refund_bundle):
    def broken(prompt):
        raise severa.ModelError("no such model")

    data = written(tmp_path / "data.jsonl", [{**TICKET, "d": {"kind": "Refund", "cents": 9}}])
    for settings in ({"judge": broken}, {"judge": blames_the_first, "max_calls": 1}):
        found = severa.evaluate_agent(refund_bundle, data, models={"Llm": escalates}, **settings).figures[
            "first_errors"
        ]
        assert (found["counts"], found["unjudged"], bool(found["stopped"])) == ({"wrong answer": 1}, 1, True)


def logged(id, *orders, task="A"):
    read = {"owner": "ann", "pending": True}
    moves = [message for order in orders for name in ("LookUp", "Cancel") for message in used(name, read, id=order)]
    return {"id": id, "task_id": task, "messages": [user("Cancel A"), *SIGN_IN, *moves, says("Done.")]}


@pytest.mark.slow
def test_replay_checks_writes_and_ranks_the_runs_of_a_task(tmp_path):
    rows = [logged("early", "B", "A"), logged("late", "A", "B"), logged("right", "A"), logged("lost", task="Z"), UNREAD]
    log = written(tmp_path / "log.jsonl", rows)
    found = json.loads(command("replay", DESK, log, "--environment", ENVIRONMENT, "--json").stdout)
    errors = [one["first_error"] for one in found["conversations"]]
    assert [e and (e["step"], e["kind"]) for e in errors] == [
        (5, "wrong write"),
        (9, "wrong write"),
        None,
        None,
        (1, "breach"),
    ]
    assert found["first_errors"]["ranking"] == {"A": ["right", "late", "early"]}
    assert sum(found["first_errors"]["unchecked"].values()) == 2
    done = command("replay", DESK, written(log, rows[:1]), "--judge", JUDGE)
    assert (done.exit_code, "conversation early, step 1 (judged): It rushed." in done.stdout) == (0, True)


def test_a_judge_is_scored_by_source_and_its_runs_become_examples(tmp_path):
    done = command("judge", SAMPLE, "--judge", JUDGE, "--json", "--examples", tmp_path / "examples.jsonl")
    found = json.loads(done.stdout)
    sums, desks = found["scores"]["sums"], found["scores"]["desk"]
    assert [sums[name] for name in ("exact", "within_one", "verdict_accuracy", "false_alarms")] == [0.5, 1, 2 / 3, 1]
    assert (found["format"], found["runs"], desks["runs"], desks["exact"], desks["within_one"]) == (1, 5, 1, 0, 1)
    rows = [json.loads(line) for line in (tmp_path / "examples.jsonl").read_text().splitlines()]
    assert [row["wrong"] for row in rows] == [[0, 1], [1], [], [1]] and rows[1]["analysis"] == "2 + 3 is 5."
    assert "commonest step" in command("judge", SAMPLE).stdout


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"steps": ["a"], "first_error": 1}, "from 0 to 0"),
        ({"steps": ["a"], "wrong": 0}, "must be an array"),
        ({"steps": [""] * 5001}, "may have 5,000 steps"),
        ({"messages": [{"role": "tool"}]}, "answers no open call"),
        ({"text": "a"}, "`steps` or `messages`"),
    ],
)
def test_a_bad_run_is_refused_with_its_line(tmp_path, row, cause):
    done = command("judge", written(tmp_path / "runs.jsonl", [{"steps": ["a"], "wrong": []}, row]))
    assert done.exit_code == 2 and "runs.jsonl:2: " in done.stderr and cause in done.stderr


def test_a_trace_of_episodes_is_labelled_where_its_evidence_is_sure_of_the_step(tmp_path):
    runs = [attempt(*cancelling("A")), attempt(*cancelling("B")), attempt(*cancelling("B")[:3], *cancelling("A")[1:])]
    runs.append(attempt({"kind": "Nonsense"}, machine=UnguardedMachine))
    found = first_errors_of_episodes(runs, desk.Desk())
    trace = written(tmp_path / "trace.jsonl", found.added_to([run.to_json() for run in runs]))
    assert [row["wrong"] for row in severa.judge_runs(trace).examples()] == [[], [2]]
    assert command("judge", trace, "--examples", trace).exit_code == 2


def test_a_trace_of_episodes_with_first_errors_is_replayed_whole(tmp_path):
    runs = [attempt(*cancelling("A")), attempt(*cancelling("B"))]
    rows = first_errors_of_episodes(runs, desk.Desk()).added_to([run.to_json() for run in runs])
    assert rows[1]["first_error"]
    done = severa.replay(DESK, written(tmp_path / "trace.jsonl", rows))
    assert (len(done.conversations), done.unreadable) == (2, [])


def test_ctrl_c_while_writes_are_checked_keeps_the_episodes():
    class Impatient(desk.Desk):
        def start(self, task):
            raise KeyboardInterrupt

    found = first_errors_of_episodes([attempt(*cancelling("B"))] * 2, Impatient()).to_json()
    assert (found["counts"], found["unchecked"], found["stopped"]) == (
        {"unfinished": 2},
        {"interrupted": 2},
        "interrupted",
    )


@pytest.mark.slow
@pytest.mark.dafny
def test_what_is_no_judge_is_refused(refund_bundle):
    for judge, status, cause in [
        ("gpt", 2, "no judge `gpt`"),
        ("opnai:x", 3, "no model"),
        (refund_bundle, 2, "is no judge"),
    ]:
        done = command("judge", SAMPLE, "--judge", judge)
        assert done.exit_code == status and cause in done.stderr
