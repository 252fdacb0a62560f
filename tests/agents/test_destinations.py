"""What a bundle takes from the user's folder, and which bundle a new one may replace."""

import json
import shutil
from pathlib import Path

import pytest

import severa
from severa.agents.bundle import write_bundle
from tests.learn.prompts import tickets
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


@pytest.mark.slow
@pytest.mark.dafny
def test_only_the_named_module_is_copied_and_no_file_is_more_readable(original):
    top, done = original
    files = contents(top / OUT)
    assert [path.name for path in files if path.suffix == ".py"] == ["rates.py"]
    assert not any(b"hunter2" in data for data in files.values())
    modes = {path.name: path.stat().st_mode & 0o777 for path in files}
    assert (modes["rates.py"], modes["test.jsonl"], modes["history.json"]) == (0o750, 0o600, 0o600)
    copied, left = done.to_json()["notes"]
    assert copied.endswith("billing/rates.py") and "billing_settings.py" in left and left in str(done)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_module_that_was_not_copied_is_named_with_the_cure(project):
    run = "run", OUT, "--input", '{"x": 1}'
    done = command(*run)
    assert done.returncode == 1 and "'billing_settings'" in done.stderr and "a bundle holds no module" in done.stderr
    shutil.copy(SPEC.with_name("billing_settings.py"), OUT)
    assert json.loads(command(*run).stdout) == pytest.approx(9)


@pytest.mark.slow
@pytest.mark.dafny
def test_a_copy_that_differs_from_its_source_is_noted(project):
    assert severa.load(OUT).notes == []
    edit(SPEC.parent / "billing/rates.py", "return", "return 1 +")
    with pytest.warns(UserWarning, match="billing/rates.py differs from your a/shop/billing/rates.py"):
        severa.load(OUT)


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("name", ["spec.dfy", "rows.csv", "billing/rates.py", "billing_settings.py"])
def test_evaluating_a_bundle_spares_the_files_that_it_was_made_from(project, name):
    with pytest.raises(severa.UsageError, match="is the input"):
        severa.evaluate_agent(OUT, trace=SPEC.parent / name)


@pytest.mark.slow
@pytest.mark.dafny
def test_an_edited_spec_replaces_its_own_bundle(project):
    edit(SPEC, "+ Rate()", "+ Rate() + 0.0")
    edit(SPEC.parent / "billing/rates.py", "def rate", "\n\ndef rate")
    (OUT / "experience.db").write_text("kept")
    assert severa.synthesize(SPEC).path == OUT
    assert "+ 0.0" in (OUT / "agent.dfy").read_text() and (OUT / "experience.db").read_text() == "kept"


@pytest.mark.slow
@pytest.mark.dafny
def test_the_same_spec_in_another_folder_of_the_same_name_is_another_agent(project):
    shutil.copytree("a", "b")
    assert_refused("a different agent: `Price`, from a/shop/spec.dfy", Path("b/shop/spec.dfy"))
    severa.synthesize("b/shop/spec.dfy", replace=True)
    assert_refused("a different agent: `Price`, from b/shop/spec.dfy")


@pytest.mark.slow
@pytest.mark.dafny
def test_another_agent_in_the_same_file_is_another_agent(project):
    edit(SPEC, "Price", "Cost")
    assert_refused("a different agent: `Price`")


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("fate", ["kept", "renamed", "deleted", "written over"])
def test_weights_are_not_replaced_by_a_fit_to_other_data(project, fate):
    rows, others = SPEC.with_name("rows.csv"), Path("others.csv")
    if fate == "renamed":
        rows.rename("last-year.csv")
    elif fate == "deleted":
        rows.unlink()
    elif fate == "written over":
        others = rows
    others.write_text("x,y\n" + "".join(f"{x},{5 * x + 8}\n" for x in range(20)))
    assert_refused("fitted to a/shop/rows.csv", data=others)


@pytest.mark.slow
@pytest.mark.dafny
def test_weights_are_not_dropped_with_their_data(project):
    edit(SPEC, '{:data "rows.csv"}', "")
    assert_refused("fitted weights")


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize("change", ["renamed and added to", "reordered", "corrected"])
def test_weights_are_replaced_by_a_fit_to_the_same_data(project, change):
    rows, (header, *lines) = SPEC.with_name("rows.csv"), FILES["rows.csv"].splitlines(True)
    rows.unlink()
    data, lines = {
        "renamed and added to": (Path("all.csv"), [*lines, "20,47\n"]),
        "reordered": (Path("sorted.csv"), lines[::-1]),
        "corrected": (rows, ["0,7.5\n", *lines[1:]]),
    }[change]
    data.write_text("".join([header, *lines]))
    severa.synthesize(SPEC, data=data)
    assert json.loads((OUT / "manifest.json").read_text())["origins"]["data_hash"]["size"] == data.stat().st_size


@pytest.mark.slow
@pytest.mark.dafny
@pytest.mark.parametrize(("name", "lost"), [("weights", "weights that were"), ("formula", "a formula that was")])
def test_a_bundle_that_records_no_data_is_replaced_only_if_its_scores_repeat(tmp_path, name, lost):
    """The first has repeated inputs and test rows. The second has neither, and its constants are in its text."""
    folder = shutil.copytree(ROOT / "tests" / "agents" / "no_origins" / name, tmp_path / name)
    spec, out, other = folder / "spec.dfy", folder / "bundle", tmp_path / "other.csv"
    header, *rows = (folder / "rows.csv").read_text().splitlines()
    held = (out / "test.jsonl").read_text() if name == "weights" else ""
    # Its test rows stay as they are, so they alone would not tell the two apart.
    other.write_text("\n".join([header, *(row if row.split(",")[1] in held else f"{row}5" for row in rows)]))
    assert_refused(f"{lost} fitted to data that is not known to be this", spec, out, data=other)
    severa.synthesize(spec, out, budget=1)
    assert json.loads((out / "manifest.json").read_text())["origins"]["data"] == "../rows.csv"


@pytest.mark.parametrize("name", ["spec.dfy", "rows.csv"])
def test_a_bundle_that_does_not_know_its_sources_spares_them(tmp_path, name):
    folder = shutil.copytree(ROOT / "tests" / "agents" / "no_origins" / "weights", tmp_path / "weights")
    before = contents(folder)
    with pytest.raises(severa.UsageError, match="is not a trace"):
        severa.evaluate_agent(folder / "bundle", trace=folder / name)
    assert contents(folder) == before


@pytest.mark.slow
@pytest.mark.dafny
def test_writing_a_bundle_again_widens_no_mode(project):
    paths = [OUT, *(OUT / name for name in ("agent.dfy", "weights.json", "manifest.json", "billing/rates.py"))]
    for path in paths:
        path.chmod(0o700 if path.is_dir() else 0o600)
    severa.synthesize(SPEC)
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o600, 0o600, 0o600, 0o600]


@pytest.mark.slow
@pytest.mark.dafny
def test_the_record_of_a_failed_search_is_as_private_as_its_data(project, usual_umask):
    edit(SPEC, "returns (y: real) {", "returns (y: real) ensures y >= 0.0 {")
    with pytest.raises(severa.NoProgramError):
        severa.synthesize(SPEC)
    assert Path("out/shop.search.jsonl").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
@pytest.mark.dafny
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


@pytest.mark.slow
@pytest.mark.dafny
def test_a_router_is_not_dropped(tmp_path, proved_refund):
    files = {"routers/0123/router.toml": b'models = ["openai:a"]'}
    write_bundle(tmp_path / "out", proved_refund, weights={}, models={}, scores={}, files=files)
    assert_refused("the router routers/0123", EXAMPLES / "refund" / "spec.dfy", tmp_path / "out")
