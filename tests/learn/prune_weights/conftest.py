import pytest

from tests.learn.rl import tiny


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    pytest.importorskip("peft", reason="pruning weights needs `tools/install --train`")
    return tiny.save_model(tmp_path_factory.mktemp("model"))
