"""Where τ²'s data comes from, how its tasks are split, and its scripted customer."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from severa import DataError
from severa.cli.main import main
from severa.domains.tau2 import files
from severa.domains.tau2.environment import Tau2
from severa.models.chat import Call
from severa.tasks.environments.interface import SPLITS
from tests.domains.tau2.data import DATA, DOMAINS, all_tasks, environment, needs_data

TABLES = {"products": {}, "users": {}, "orders": {}}


def task(id):
    told = {"reason_for_call": "You want your money back.", "known_info": "You are Ann Lee, zip 10001."}
    return {"id": id, "user_scenario": {"instructions": told}, "evaluation_criteria": {"communicate_info": ["1200"]}}


def write(folder, **contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in ({"db": TABLES, "tasks": [task(str(id)) for id in range(20)]} | contents).items():
        (folder / f"{name}.json").write_text(value if isinstance(value, str) else json.dumps(value))
    return folder


def ids(environment):
    return {split: {task.id for task in environment.tasks(split)} for split in SPLITS}


@pytest.fixture(autouse=True)
def no_variable(monkeypatch):
    monkeypatch.delenv(files.VARIABLE, raising=False)


@pytest.mark.parametrize("level", ["", "data", "data/tau2", "data/tau2/domains", "data/tau2/domains/retail"])
def test_any_level_of_the_repository_gives_its_official_test_split(tmp_path, level):
    split = {"train": [str(id) for id in range(15)], "test": [str(id) for id in range(15, 20)], "base": []}
    write(tmp_path / "data/tau2/domains/retail", split_tasks=split)
    found = ids(Tau2("retail", tmp_path / level))
    assert found["test"] == set(split["test"]) and found["train"] | found["validation"] == set(split["train"])
    assert (len(found["train"]), len(found["validation"])) == (12, 3)


def test_without_a_split_file_a_fifth_is_held_out_whatever_the_order(tmp_path, monkeypatch):
    monkeypatch.setenv(files.VARIABLE, str(write(tmp_path / "one" / "retail").parent))
    backwards = write(tmp_path / "two", tasks=[task(id) for id in range(19, -1, -1)])
    assert ids(Tau2("retail")) == ids(Tau2("retail", backwards))
    assert "20 tasks are divided here: 12 train, 4 validation, 4 test" in Tau2("retail").notes[-1]


def test_a_file_of_tasks_is_played_whole_on_the_database_beside_it_or_the_usual_one(tmp_path, monkeypatch):
    beside = write(tmp_path / "retail") / "tasks.json"
    assert len(Tau2("retail", beside).tasks("test")) == 20
    (alone := tmp_path / "mine.json").write_text(json.dumps([task("a"), task("b")]))
    with pytest.raises(DataError, match=files.DATABASE):
        Tau2("retail", alone)
    monkeypatch.setenv(files.VARIABLE, str(tmp_path))
    assert ids(Tau2("retail", alone)) == {"train": set(), "validation": set(), "test": {"a", "b"}}


@pytest.mark.parametrize("question", ["Would you like me to proceed?", 'Please reply with "yes" to cancel it.'])
def test_the_scripted_customer_confirms_a_model_s_own_summary(tmp_path, question):
    retail = Tau2("retail", write(tmp_path))
    customer = retail.start(retail.tasks("test")[0]).customer()
    assert [customer.reply(said) for said in ("", question)] == ["I want my money back.", "Yes."]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"db": "{"}, "db.json: Expecting"),
        ({"db": "[" * 100_000}, "db.json: maximum recursion"),
        ({"db": {"flights": {}}}, "has no `products`"),
        ({"tasks": [{"id": "1"}]}, "at /0/user_scenario: Field required"),
        ({"tasks": [task("1"), task("1")]}, "each id once"),
        ({"tasks": [task("1") | {"evaluation_criteria": {"actions": [{"name": "fly", "arguments": {}}]}}]}, "`fly`"),
        ({"split_tasks": {"train": []}}, "at /test"),
    ],
)
def test_damaged_data(tmp_path, contents, message):
    with pytest.raises(DataError, match=message):
        Tau2("retail", write(tmp_path, **contents))


def test_missing_data_names_the_command_that_gets_it():
    with pytest.raises(DataError, match="severa fetch tau2"):
        Tau2("airline")


def test_the_scripted_customer_and_the_facts_that_must_be_said(tmp_path):
    retail = Tau2("retail", write(tmp_path))
    world = retail.start(retail.tasks("test")[0])
    customer = world.customer()
    assert customer.reply("") == "I want my money back."
    assert customer.reply("What is your email?") == "I am Ann Lee, zip 10001."
    assert customer.reply("I will refund it. Do you confirm? (yes/no)") == "Yes."
    assert [customer.reply("Done.") is None for _ in range(4)] == [False, False, False, True]
    assert (world.score(["It is $1,200."]), world.score(["It is 12", "00"])) == (1, 0)
    customer = world.customer()
    world.call(Call("transfer_to_human_agents", '{"summary": ""}'))
    assert customer.reply("") and customer.reply("Please hold on.") is None


@needs_data
@pytest.mark.parametrize(("domain", "count", "passed"), [("retail", 74, 5), ("airline", 30, 16)])
def test_doing_nothing_passes_some_tasks(domain, count, passed):
    tasks = all_tasks(environment(domain)).values()
    assert (len(tasks), sum(environment(domain).start(task).score([]) for task in tasks)) == (count, passed)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The repository's layout, served on loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copyfile(DATA / "LICENSE", tmp_path / "LICENSE")
    for domain in DOMAINS:
        train = json.loads((DATA / domain / files.TASKS).read_text())
        split = {"train": [entry["id"] for entry in train], "test": ["new"]}
        folder = write(tmp_path / files.DOMAINS_FOLDER / domain, tasks=[*train, task("new")], split_tasks=split)
        shutil.copyfile(DATA / domain / files.DATABASE, folder / files.DATABASE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield lambda: CliRunner().invoke(main, ["fetch", "tau2", "--source", f"http://127.0.0.1:{server.server_port}"])
        server.shutdown()


@pytest.mark.slow
@needs_data
def test_fetched_data_is_found_kept_and_repaired(mirror):
    assert mirror().exit_code == 0
    assert ids(Tau2("retail"))["test"] == {"new"} and (files.fetched_folder() / "LICENSE").exists()
    assert "already there" in mirror().stderr
    (files.fetched_folder() / "retail" / files.DATABASE).write_text("{}")
    assert "fetching" in mirror().stderr and Tau2("retail").tables["orders"]


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize(
    ("name", "message"),
    [(files.DATABASE, "db.json has the wrong checksum"), (files.TASKS, "train tasks of airline"), (files.SPLIT, "404")],
)
def test_a_bad_download_leaves_nothing(mirror, tmp_path, name, message):
    path = tmp_path / files.DOMAINS_FOLDER / "airline" / name
    path.unlink() if name == files.SPLIT else path.write_text(path.read_text().replace("economy", "business", 9))
    done = mirror()
    assert done.exit_code == 2 and message in done.stderr
    assert not list(files.fetched_folder().parent.iterdir())
