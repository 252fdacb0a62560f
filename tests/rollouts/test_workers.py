"""One pool on a real Ray cluster: the agent changes from call to call, and the workers stay."""

import os
import tempfile
import threading
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

import severa
from severa.agents.agent import Agent, open_agent
from severa.errors import ModelError, UsageError
from severa.evaluate.pool import open_pool
from severa.models.cache import ReplyCache
from severa.models.chat import Completion
from severa.models.local.chat import LocalChat
from severa.models.meter import BudgetSpent, Meter, ModelOptions
from severa.models.prompting.playbooks import Playbook
from severa.rollouts.cluster import worker_files
from severa.tasks.environments.registry import Origin, open_environment
from severa.tasks.examples import Example, read_examples
from tests.models.server import KEY, Server
from tests.rollouts.scenes import MODELS
from tests.support import ROOT

pytestmark = pytest.mark.slow

LOCKED = """
import threading
from front_desk import Desk

class Locked(Desk):
    def __init__(self):
        self.lock = threading.Lock()
"""


def tickets(*paid):
    return [Example({"ticket": "Broken.", "paid": n, "days": 0}, {}, line) for line, n in enumerate(paid, 1)]


def traces(results):
    return [(trial.outputs, trial.trace, trial.breaches) for _, trial in sorted(results)]


def records(results):
    return [attempt.to_json() for _, attempt in sorted(results)]


@pytest.fixture(scope="module")
def server():
    with Server("openai") as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv(server.url_name, server.url)
        patch.setenv(server.key_name, KEY)
        server.replies = [lambda request: f'{{"value": {{"kind": "Refund", "cents": {request["seed"] % 90 + 1}}}}}']
        yield server


@pytest.fixture(scope="module")
def pool(cluster, server):
    with open_pool(cluster, workers=6) as pool:
        yield pool


@pytest.fixture
def threads():
    with open_pool() as pool:
        yield pool


@pytest.mark.dafny
@pytest.mark.parametrize("unguarded", [False, True])
def test_traces_are_those_of_threads(scene, pool, threads, unguarded):
    agent = severa.load(scene.bundle, MODELS)
    examples = read_examples(scene.data, agent.program) * 3
    expected = traces(threads.trials(agent, examples, unguarded=unguarded))
    paid = len(scene.calls())
    assert traces(pool.trials(agent, examples, unguarded=unguarded)) == expected
    assert agent.meter.calls == 2 * paid
    assert any(breaches for _, _, breaches in expected) == unguarded


@pytest.mark.dafny
def test_a_worker_sees_none_of_the_agents_folder(scene, pool):
    (scene.bundle / "nosy.py").write_text(
        "import os\ndef ask(*args):\n    here = os.path.dirname(__file__)\n"
        "    return {'kind': 'Deny', 'reason': ' '.join([here, *os.listdir(here)])}"
    )
    (scene.bundle / ".env").write_text(KEY)
    [(_, trial)] = pool.trials(severa.load(scene.bundle, {"Llm": "python:nosy:ask"}), tickets(1))
    folder, *files = trial.outputs["d"].reason.split()
    assert not folder.startswith(str(scene.folder))
    assert set(files) - {"__pycache__"} == {"agent.dfy", "weights.json", "nosy.py"}


@pytest.mark.dafny
def test_seeds_the_meter_and_the_cache_are_the_drivers(refund_bundle, pool, threads, server, ray_folder):
    def agent(seed, cache=None):
        return open_agent(refund_bundle, {"Llm": server.model}, ModelOptions(seed, Meter(), cache))

    examples, here, there = (
        tickets(*[50] * 6, 60, 70),
        agent(7, ReplyCache(refund_bundle / "a")),
        agent(7, ReplyCache()),
    )
    expected = traces(threads.trials(here, examples))
    assert traces(pool.trials(there, examples)) == expected != traces(pool.trials(agent(8), examples))
    spent = [(one.meter.calls, one.meter.cached, one.meter.usage) for one in (here, there)]
    assert spent[0] == spent[1] and there.meter.cached >= 5
    assert traces(threads.trials(again := agent(7, ReplyCache()), examples)) == expected
    assert again.meter.calls == 0
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert not [path for path in ray_folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.dafny
def test_a_limit_on_calls_holds_for_the_whole_cluster(refund_bundle, pool, server):
    agent = open_agent(refund_bundle, {"Llm": server.model}, ModelOptions(meter=Meter(max_calls=7)))
    before, done = len(server.requests), []
    with pytest.raises(BudgetSpent):
        done.extend(pool.trials(agent, tickets(*range(100, 120))))
    assert len(done) == len(server.requests) - before == 7


@pytest.mark.dafny
def test_a_new_playbook_reaches_the_prompt(refund_bundle, pool, server):
    agent = severa.load(refund_bundle, {"Llm": server.model})
    bundle = replace(agent.bundle, playbooks={"Decide/Ask#1": Playbook(instructions="Mind the gap.")})
    for one, advised in [(Agent(bundle, agent.folder, agent.sources, agent.options), True), (agent, False)]:
        list(pool.trials(one, tickets(100)))
        assert ("Mind the gap." in str(server.requests[-1])) == advised


@pytest.mark.dafny
def test_a_router_travels_with_the_modules_beside_it(scene, pool, threads):
    (scene.folder / "routes").mkdir()
    (scene.folder / "routes/cheap.py").write_text("def ask(instructions, ticket, paid):\n    return '?'")
    (scene.folder / "routes/two.toml").write_text(f'models = ["python:cheap:ask", "{MODELS["Llm"]}"]')
    agent = severa.load(scene.bundle, {"Llm": "router:routes/two.toml"})
    examples = read_examples(scene.data, agent.program)[3:4]
    for one in (threads, pool):
        [(_, trial)] = one.trials(agent, examples)
        assert [sample.route.to for sample in trial.trace.calls[0].samples] == ["python:cheap:ask", MODELS["Llm"]]
        assert trial.outputs["d"].cents == 4


@pytest.mark.dafny
def test_a_closure_travels_and_so_does_its_error(refund_bundle, pool):
    def model(instructions, ticket, paid):
        if paid > most:
            raise ModelError("out of credit")
        return {"kind": "Refund", "cents": most}

    most, done = 5, []
    with pytest.raises(ModelError, match="out of credit"):
        done.extend(pool.trials(severa.load(refund_bundle, {"Llm": model}), tickets(5, 6)))
    assert [trial.outputs["d"].cents for _, trial in done] == [5]


@pytest.mark.dafny
def test_a_callable_that_cannot_travel_is_refused(refund_bundle, pool):
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"the model for `Llm` cannot be sent .*lock"):
        list(pool.trials(severa.load(refund_bundle, {"Llm": lambda *args: lock}), tickets(1)))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("python:front_desk:Desk", {"customer": "python:front_desk:customer", "trials": 2}),
        ("python:locked_desk:Locked", {"unguarded": True}),
    ],
)
def test_episodes(desk, pool, threads, name, settings):
    (desk / "locked_desk.py").write_text(LOCKED)
    agent, environment = severa.load(desk), open_environment(name, desk)
    args = agent, environment, environment.tasks("test")
    expected = records(threads.episodes(*args, **settings))
    assert records(pool.episodes(*args, **settings, origin=Origin(name))) == expected
    assert any(record["score"] and len(record["steps"]) > 2 for record in expected)


@pytest.mark.torch
def test_adapters_and_a_models_folder_travel_and_keep_their_cached_replies(tmp_path, pool, threads, monkeypatch):
    if not find_spec("peft"):
        pytest.skip("adapters need `tools/install --train`")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.safetensors").write_bytes(weights := os.urandom(2500))
    kept, model = severa.load(ROOT / "tests/agents/format_2"), f"hf:{tmp_path / 'model'}"
    bundle = replace(kept.bundle, adapters={"Solve": replace(kept.bundle.adapters["Solve"], base=model)})
    agent = Agent(bundle, kept.folder, {"Llm": model}, ModelOptions(cache=ReplyCache()))
    examples = read_examples(kept.folder / "test.jsonl", agent.program)[:1]
    # Only this process is scripted. A worker that missed the cache would fail to load those weights.
    monkeypatch.setattr(LocalChat, "complete", lambda chat, prompt: Completion(f"adapted: {bool(chat.adapter)}"))
    monkeypatch.setattr(worker_files, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr("severa.rollouts.cluster.payload.locate", lambda name, folder: (name, "not what a worker sees"))
    expected = traces(threads.trials(agent, examples))
    assert traces(pool.trials(agent, examples)) == expected
    assert expected[0][1].calls[0].samples[0].text == "adapted: True"
    assert weights in [path.read_bytes() for path in Path(tempfile.gettempdir()).glob("severa-worker-*/model-*/*")]
