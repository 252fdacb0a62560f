"""`verify` again: what it remembers, and all that must make it forget."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import severa
from severa.analysis.evidence import challenge_proof
from severa.lang.loader import library_files, load_text
from severa.lang.source import Source
from severa.proof import cache as cache_module
from severa.proof import proving
from severa.proof.gate import consulted
from severa.proof.toolchain import identify
from tests import support

SPEC = 'include "lib/outer.dfy"\nmethod {:agent} Go(x: int) returns (r: int) ensures r > x\n'
FILES = {
    "spec.dfy": SPEC,
    "agent.dfy": SPEC + "{ r := x + 1; }",
    "lib/outer.dfy": 'include "inner.dfy"\ninclude "fallbacks/clamp.dfy"',
    "lib/inner.dfy": 'const {:text "prompt.txt"} Prompt: string',
    "lib/prompt.txt": "Be brief.",
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def entries():
    return [path for path in Path(os.environ["SEVERA_CACHE"]).rglob("*") if path.is_file()]


@pytest.fixture
def tree(tmp_path, stand_in):
    for name, text in FILES.items():
        write(tmp_path / name, text)
    return tmp_path


@pytest.fixture
def read(monkeypatch):
    """The names of the files that `verify` has had to read as programs."""
    names, read_as_placed = [], proving.read_as_placed
    monkeypatch.setattr(
        proving, "read_as_placed", lambda path, spec: names.append(path.name) or read_as_placed(path, spec)
    )
    return names


def test_an_unchanged_tree_is_not_read_again_and_gives_the_same_results(tree, read):
    write(tree / "part.dfy", "function Twice(): int { 2 * Once() }")
    write(tree / "whole.dfy", 'include "part.dfy"\nfunction {:extern "m", "once"} Once(): int')
    write(tree / "refused.dfy", "method M() returns (r: int) { r := true; }")
    first = severa.verify(tree)
    read.clear()
    second = severa.verify(tree)
    assert (second.to_json(), str(second), read) == (first.to_json(), str(first), [])
    assert {result.verdict for result in second.results} == {"proved", "spec only", "refused"}


@pytest.mark.slow
def test_a_warm_run_loads_no_parser_and_starts_no_dafny(tree, stand_in):
    severa.verify(tree)
    script = (
        "import sys, severa\n"
        "sys.addaudithook(lambda event, args: event == 'subprocess.Popen' and print('started', args))\n"
        f"print(bool(severa.verify({str(tree)!r})), 'severa.lang.tree' in sys.modules)"
    )
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "True False\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FILES, "lib/fallbacks/clamp.dfy", "manifest.json"])
def test_a_change_to_any_file_that_has_a_say_is_noticed(tree, read, name):
    severa.verify(tree / "agent.dfy")
    write(tree / name, FILES.get(name, "const One := 1") + " ")
    severa.verify(tree / "agent.dfy")
    assert read == ["agent.dfy"] * 2


@pytest.mark.slow
def test_a_spec_that_appears_or_is_given_or_changes_is_noticed(tree):
    (tree / "spec.dfy").unlink()
    assert severa.verify(tree / "agent.dfy")
    write(tree / "other.dfy", SPEC)
    assert severa.verify(tree / "agent.dfy", spec=tree / "other.dfy").results[0].verdict == "refused"
    write(tree / "agent.dfy", "method {:agent} Go(x: int) returns (r: int) ensures r > x { r := x + 1; }")
    assert severa.verify(tree / "agent.dfy") and severa.verify(tree / "agent.dfy", spec=tree / "other.dfy")
    for name, spec in [("other.dfy", tree / "other.dfy"), ("spec.dfy", None)]:
        write(tree / name, SPEC.replace("r > x", "r > x + 1"))
        assert severa.verify(tree / "agent.dfy", spec=spec).results[0].verdict == "refused"


def test_a_link_that_leads_elsewhere_is_noticed(tree, read):
    (tree / "lib").rename(tree / "a")
    (tree / "lib").symlink_to("a")
    assert severa.verify(tree / "agent.dfy")
    write(tree / "b" / "outer.dfy", FILES["lib/outer.dfy"])
    (tree / "lib").unlink()
    (tree / "lib").symlink_to("b")
    assert not severa.verify(tree / "agent.dfy")


@pytest.mark.slow
def test_a_file_that_changes_during_its_proof_is_not_remembered(tree, read):
    file = tree / "agent.dfy"
    severa.verify(file, progress=lambda message: file.write_text(FILES["agent.dfy"] + " "))
    severa.verify(file)
    assert read == ["agent.dfy"] * 2


@pytest.mark.slow
def test_a_replaced_dafny_proves_again(tree, stand_in):
    severa.verify(tree)
    stand_in.write_text(stand_in.read_text().replace("4.11.0", "4.10.0"))
    identify.cache_clear()
    assert {result.dafny for result in severa.verify(tree).results} == {"4.10.0"}


@pytest.mark.slow
def test_damaged_and_misplaced_entries_are_misses(tree, runs):
    first, chance = severa.verify(tree).to_json(), random.Random(0)
    for damage in [
        lambda own, other: own[: chance.randrange(len(own))],
        lambda own, other: own[:70] + chance.randbytes(4) + own[74:],
        lambda own, other: other,
    ]:
        files = entries()
        contents = [file.read_bytes() for file in files]
        for i, file in enumerate(files):
            file.write_bytes(damage(contents[i], contents[i - 1]))
        runs.clear()
        assert severa.verify(tree).to_json() == first and runs


@pytest.mark.slow
def test_the_cache_can_be_turned_off_and_need_not_be_writable(tree, runs, monkeypatch, stand_in):
    assert severa.verify(tree, cache=False) and not entries()
    severa.verify(tree)
    runs.clear()
    assert severa.verify(tree, cache=False) and runs
    monkeypatch.setenv("SEVERA_CACHE", str(stand_in / "under-a-file"))
    assert severa.verify(tree)


@pytest.mark.slow
@pytest.mark.parametrize("target", [".", "agent.dfy", "lib"])
def test_a_cache_inside_the_checked_tree_or_its_repository_is_not_used(tree, monkeypatch, target):
    if target == "lib":
        (tree / ".git").mkdir()
    monkeypatch.setenv("SEVERA_CACHE", str(tree / ".cache"))
    said = []
    assert severa.verify(tree / target, progress=said.append)
    assert "not using the cache" in said[0] and not entries()


@pytest.mark.slow
def test_runs_that_share_a_cache_or_are_killed_leave_it_sound(tree):
    write(tree / "bad.dfy", "method M() { var crash := 1; }")
    command = [sys.executable, "-m", "severa", "verify", str(tree)]
    killed, *others = (subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(3))
    killed.stderr.readline()
    killed.kill()
    killed.communicate()
    outputs = {other.communicate()[0].decode() for other in others}
    assert outputs == {support.severa("verify", tree).stdout} == {f"{severa.verify(tree, cache=False)}\n"}


def test_a_candidate_cannot_make_the_cache_look_at_other_files(tree):
    write(tree / "candidate.dfy", 'include "secret.dfy"\nconst {:text "secret.txt"} S: string')
    for options in ({}, {"as_candidate": True}):
        assert not [path for path in consulted(tree / "candidate.dfy", **options) if "secret" in path.name]
    (tree / "spec.dfy").unlink()
    assert {"secret.dfy", "secret.txt"} < {path.name for path in consulted(tree / "candidate.dfy")}


@pytest.mark.slow
@pytest.mark.parametrize("name", library_files())
def test_every_file_that_a_candidate_brings_in_is_watched(tmp_path, name):
    write(tmp_path / "p.dfy", text := f'include "{name}"')
    loaded = {Path(d.span.source.name).name for d in load_text(Source("p.dfy", text))}
    assert loaded <= {path.name for path in consulted(tmp_path / "p.dfy", as_candidate=True)}


def test_the_code_that_can_take_a_proof_away_is_in_the_key():
    """Were it left out, a "proved" would stay in the cache after a change that lets the examiner refute it."""
    for deciding in (severa.verify, challenge_proof):
        assert deciding.__module__.split(".")[1] in cache_module._DECIDING_CODE


@pytest.mark.parametrize("package", cache_module._DECIDING_CODE)
def test_a_change_to_any_package_with_a_say_in_a_verdict_changes_the_key(package, tmp_path, monkeypatch):
    assert {"lang", "logic", "runtime", "proof"} <= set(cache_module._DECIDING_CODE)
    assert (cache_module._PACKAGE / package / "__init__.py").is_file()
    monkeypatch.setattr(cache_module, "_PACKAGE", tmp_path)
    before = cache_module._own_code.__wrapped__()
    (tmp_path / package / "inner").mkdir(parents=True)
    (tmp_path / package / "inner" / "new.py").write_text("changed = True")
    assert cache_module._own_code.__wrapped__() != before
