"""A memo finds what was computed before, and only that."""

import pytest

from severa.rollouts.memo import Memo
from severa.store import Store, digest


def test_a_value_is_computed_once_and_looks_the_same_both_times(tmp_path):
    first, second = Memo(tmp_path), Memo(tmp_path)
    assert first.once("key", lambda: (1, 2)) == second.once("key", lambda: pytest.fail("computed again")) == [1, 2]
    assert (first.misses, second.misses, "key" in second, "other" in second) == (1, 0, True, False)


def test_an_entry_is_named_by_the_digest_of_its_scope_and_key(tmp_path):
    Store(tmp_path).write(digest("scope" + "key"), 7)
    memo = Memo(tmp_path, "scope")
    assert (memo.read("key"), memo.within("narrower").read("key"), Memo(tmp_path).read("key")) == (7, None, None)


def test_a_refused_value_is_not_kept_and_without_a_folder_none_is(tmp_path):
    for memo, keep in [(Memo(tmp_path), lambda value: False), (Memo(None), None)]:
        assert memo.once("key", lambda: 1, keep) == 1
        assert "key" not in memo


def test_a_failed_write_is_raised_or_handed_over(tmp_path):
    (file := tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        Memo(file).write("key", 1)
    errors = []
    assert Memo(file, on_write_error=errors.append).within("part").once("key", lambda: 1) == 1
    assert [type(error) for error in errors] == [NotADirectoryError]
