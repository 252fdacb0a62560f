"""What a bundle takes from the user's folder, and which bundle a new one may replace."""

import json
import shutil
from pathlib import Path

import pytest

import severa
from severa.agents.bundle import write_bundle
from tests.prompts import tickets
from tests.support import EXAMPLES, ROOT
from tests.support import severa as command

FILES = {
    "spec.dfy": """
        function {:extern "billing.rates", "rate"} Rate(): real
        method {:model "parameter"} Param() returns (p: real)
        method {:guard} Slope() returns (p: real) { p := Param(); }
        method {:agent} {:data "rows.csv"} Price(x: real) returns (y: real) { var p := Slope(); y := p * x + Rate(); }
    """,
    "rows.csv": "x,y\n" + "".join(f"{x},{2 * x + 7}\n" for x in range(20)),
    "billing/__init__.py": "",
    "billing/rates.py": "import billing_settings\ndef rate():\n    return len(billing_settings.PASSWORD)\n",
    "billing/unused.py": "TOKEN = 'hunter2'",
    "billing_settings.py": "PASSWORD = 'hunter2'",
}
MODES = {"rows.csv": 0o600, "billing/rates.py": 0o750}
SPEC, OUT = Path("a/shop/spec.dfy"), Path("out/shop")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A project with one spec and its bundle, and what `synthesize` returned."""
    top = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (path := top / SPEC.parent / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(MODES.get(name, 0o644))
    return top, severa.synthesize(top / SPEC, top / OUT, cache=False)


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original[0], tmp_path / "project"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_refused(cause, spec=SPEC, out=OUT, **options):
    before = contents(out)
    with pytest.raises(severa.BundleError, match=f"(?s){cause}.*--replace"):
        severa.synthesize(spec, None if out == OUT else out, **options)
    assert contents(out) == before


def test_only_the_named_module_is_copied_and_no_file_is_more_readable(original):
    top, done = original
    files = contents(top / OUT)
    assert [path.name for path in files if path.suffix == ".py"] == ["rates.py"]
    assert not any(b"hunter2" in data for data in files.values())
    modes = {path.name: path.stat().st_mode & 0o777 for path in files}
    assert (modes["rates.py"], modes["test.jsonl"], modes["history.json"]) == (0o750, 0o600, 0o600)
    copied, left = done.to_json()["notes"]
    assert copied.endswith("billing/rates.py") and "billing_settings.py" in left and left in str(done)


def test_a_module_that_was_not_copied_is_named_with_the_cure(project):
    run = "run", OUT, "--input", '{"x": 1}'
    done = command(*run)
    assert done.returncode == 1 and "'billing_settings'" in done.stderr and "a bundle holds no module" in done.stderr
    shutil.copy(SPEC.with_name("billing_settings.py"), OUT)
    assert json.loads(command(*run).stdout) == pytest.approx(9)


def test_a_copy_that_differs_from_its_source_is_noted(project):
    assert severa.load(OUT).notes == []
    edit(SPEC.parent / "billing/rates.py", "return", "return 1 +")
    with pytest.warns(UserWarning, match="billing/rates.py differs from your a/shop/billing/rates.py"):
        severa.load(OUT)


@pytest.mark.parametrize("name", ["spec.dfy", "rows.csv", "billing/rates.py", "billing_settings.py"])
def test_evaluating_a_bundle_spares_the_files_that_it_was_made_from(project, name):
    with pytest.raises(severa.UsageError, match="is the input"):
        severa.evaluate_agent(OUT, trace=SPEC.parent / name)


def test_an_edited_spec_replaces_its_own_bundle(project):
    edit(SPEC, "+ Rate()", "+ Rate() + 0.0")
    edit(SPEC.parent / "billing/rates.py", "def rate", "\n\ndef rate")
    (OUT / "experience.db").write_text("kept")
    assert severa.synthesize(SPEC).path == OUT
    assert "+ 0.0" in (OUT / "agent.dfy").read_text() and (OUT / "experience.db").read_text() == "kept"


def test_the_same_spec_in_another_folder_of_the_same_name_is_another_agent(project):
    shutil.copytree("a", "b")
    assert_refused("a different agent: `Price`, from a/shop/spec.dfy", Path("b/shop/spec.dfy"))
    severa.synthesize("b/shop/spec.dfy", replace=True)
    assert_refused("a different agent: `Price`, from b/shop/spec.dfy")


def test_another_agent_in_the_same_file_is_another_agent(project):
    edit(SPEC, "Price", "Cost")
    assert_refused("a different agent: `Price`")


def test_weights_are_replaced_only_by_a_fit_to_the_same_file(project):
    assert_refused("fitted to a/shop/rows.csv", data=shutil.copy(SPEC.with_name("rows.csv"), "others.csv"))
    edit(SPEC, '{:data "rows.csv"}', "")
    assert_refused("fitted weights")


def test_a_file_that_was_changed_in_the_bundle_is_not_replaced(project):
    edit(OUT / "billing/rates.py", "return", "return 1 +")
    assert_refused("your changes to billing/rates.py")


@pytest.mark.parametrize(("format", "learnt"), [("format_2", "tuned adapters"), ("format_3", "a playbook")])
def test_a_bundle_with_no_recorded_spec_keeps_what_it_learnt(tmp_path, format, learnt):
    out = shutil.copytree(ROOT / "tests" / "agents" / format, tmp_path / "out")
    spec = shutil.copy(out / "agent.dfy", tmp_path / "same.dfy")
    (tmp_path / "rows.json").write_text(json.dumps({"question": "a", "formula": "b", **tickets.ROWS[0]}))
    assert_refused(learnt, spec, out, data=tmp_path / "rows.json")
    assert_refused("a different agent", EXAMPLES / "refund" / "spec.dfy", out)


def test_a_router_is_not_dropped(tmp_path, proved_refund):
    files = {"routers/0123/router.toml": b'models = ["openai:a"]'}
    write_bundle(tmp_path / "out", *proved_refund, weights={}, models={}, scores={}, files=files)
    assert_refused("the router routers/0123", EXAMPLES / "refund" / "spec.dfy", tmp_path / "out")
