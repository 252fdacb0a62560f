import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import severa
from severa.cli.main import main
from severa.errors import ModelError
from severa.models.chat import Message, Prompt
from severa.models.meter import ModelOptions
from severa.models.registry import open_chat, open_models
from severa.runtime.model import Request
from severa.runtime.public import to_json
from tests.models.routing.conftest import CITED_QA
from tests.models.server import KEY, Say, Server

RIVER = "On which river is Varmouth?"
TRUE = json.dumps(
    {"value": {"kind": "Answer", "answer": "a town", "quotes": [{"id": "p1", "quote": "is a town on the"}]}}
)


def routes(run):
    return [sample.route.to for sample in run.trace.calls[-1].samples]


@pytest.fixture
def server(monkeypatch):
    with Server("openai") as server:
        monkeypatch.setenv(server.url_name, server.url)
        monkeypatch.setenv(server.key_name, KEY)
        yield server


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cheap", "asked"),
    [
        (TRUE, ["cheap"]),
        (TRUE.replace("a town on", "a city on"), ["cheap", "strong"]),
        (Say(TRUE, stop="cut"), ["cheap", "strong"]),
    ],
)
def test_a_cascade_asks_the_stronger_model_only_after_a_rejection(cited_qa, router, server, cheap, asked):
    server.replies = [cheap, TRUE]
    agent = severa.load(cited_qa, {"Llm": router('models = ["openai:cheap", "openai:strong"]')})
    run = agent.run(RIVER)
    assert [request["model"] for request in server.requests] == asked
    assert routes(run) == [f"openai:{name}" for name in asked]
    assert run.output.answer == "a town"
    assert (agent.meter.calls, run.trace.usage.input_tokens) == (len(asked), 11 * len(asked))
    assert ("was rejected" in str(server.requests[-1])) == (len(asked) > 1)


def test_it_stays_with_the_last_model_unless_that_is_hopeless(cited_qa, router, server):
    agent = severa.load(cited_qa, {"Llm": router('models = ["python:readers:liar", "openai:strong"]')})
    server.replies = ["no JSON"]
    assert routes(agent.run(RIVER)) == ["python:readers:liar", "openai:strong", "openai:strong"]
    server.replies = [Say(TRUE, stop="cut")]
    assert routes(agent.run(RIVER)) == ["python:readers:liar", "openai:strong"]


def test_a_misconfigured_model_is_an_error_before_any_call(cited_qa, router):
    with pytest.raises(ModelError, match="cannot be imported"):
        severa.load(cited_qa, {"Llm": router('models = ["python:readers:careful", "python:readers:absent"]')})


@pytest.mark.slow
def test_a_nested_router_has_a_turn_for_each_of_its_models(cited_qa, router):
    router('models = ["python:readers:liar", "python:readers:liar"]', "liars.toml")
    run = severa.load(cited_qa, {"Llm": router('models = ["router:liars.toml", "python:readers:careful"]')}).run(RIVER)
    assert routes(run) == ["python:readers:liar", "python:readers:liar", "python:readers:careful"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "idf", "how", "why"),
    [
        (RIVER, 0, {"kind": "Bm25", "parts": []}, "the tuned router"),
        (
            "Who founded Varmouth?",
            9,
            {"kind": "Decomposed", "parts": ["Who founded it?", "What did they work as?"]},
            "the tuned router",
        ),
        ("Who?", 3.5, {"kind": "Dense", "parts": []}, "the tuned router named no pair; average IDF 3.50"),
        ("Why?", 2.5, {"kind": "Reranked", "parts": []}, "the tuned router named no pair; average IDF 2.50"),
        (" ? ", 0, {"kind": "Bm25", "parts": []}, "the query is empty"),
    ],
)
def test_the_tuned_router_decides_and_else_the_thresholds(cited_qa, monkeypatch, question, idf, how, why):
    program = severa.load(cited_qa).program
    picker = open_models(program, {"Llm": "router:router.toml"}, Path())["PickRetriever"]
    reply = picker.sample(Request(program.routines["PickRetriever"], "site", (question, idf)))
    assert (reply.value, reply.route.why) == (how, why)


def test_the_tuned_router_is_asked_once_a_query_and_its_tokens_count(cited_qa):
    agent = severa.load(cited_qa, {"Llm": "router:router.toml"})
    run = agent.run(RIVER)
    assert (routes(run), agent.meter.calls) == (["python:readers:cheap"], 2)
    assert run.trace.usage == agent.meter.usage and run.trace.usage.input_tokens


@pytest.mark.slow
def test_eval_shows_each_route_and_its_cost(cited_qa, here):
    (here / "few.jsonl").write_text("".join((CITED_QA / "questions.jsonl").read_text().splitlines(True)[:3]))
    command = ["eval", str(cited_qa), "--data", "few.jsonl", "--model", "Llm=router:inner.toml"]
    figures = json.loads(CliRunner().invoke(main, [*command, "--json", "--trace", "runs.jsonl"]).stdout)
    counts = {route["to"]: (route["calls"], route["after_rejection"], route["accepted"]) for route in figures["routes"]}
    assert counts == {"python:readers:liar": (3, 0, 0), "python:readers:careful": (3, 3, 3), "bm25": (3, 0, 3)}
    first = json.loads((here / "runs.jsonl").read_text().splitlines()[0])["trace"]["calls"][1]["samples"]
    assert [sample["route"]["why"] for sample in first] == ["where every call starts", "after a rejection"]
    assert "route Llm -> python:readers:liar: 3 calls, 0 accepted" in CliRunner().invoke(main, command).stdout


@pytest.mark.slow
def test_a_bundle_carries_its_routers_their_modules_and_the_corpus(bundled, router, tmp_path, monkeypatch):
    first = bundled(tmp_path / "first", Llm=router('models = ["python:readers:liar", "router:inner.toml"]'))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(tmp_path / "here")
    second = bundled(tmp_path / "second", **severa.load(first).sources)
    shutil.rmtree(first)
    run = severa.load(second.rename(tmp_path / "moved")).run(RIVER)
    assert routes(run) == ["python:readers:liar", "python:readers:liar", "python:readers:careful"]
    assert to_json(run.output)["citations"][0]["passage"]["title"] == "Varmouth"


@pytest.mark.parametrize(("retried", "asked"), [(True, ["strong"]), (False, ["cheap", "strong"])])
def test_as_a_chat_it_moves_on_after_a_failure_or_a_rejected_candidate(router, server, retried, asked):
    server.replies = [lambda request: Say("words", stop="cut" if request["model"] == "cheap" else "end")]
    chat = open_chat(router('models = ["openai:cheap", "openai:strong"]'), Path(), ModelOptions(), retried=retried)
    said = chat.complete(Prompt((Message("user", "a"), Message("assistant", "b"), Message("user", "c"))))
    assert [request["model"] for request in server.requests] == asked
    assert (said.text, said.usage.output_tokens) == ("words", 7 * len(asked))
