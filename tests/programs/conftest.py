import pytest

from tests.support import ROOT


@pytest.fixture(scope="session")
def public_data():
    def locate(name):
        path = ROOT.parent / "shared" / "data" / name
        if not path.is_file():
            pytest.skip(f"the public data file {name} is not beside this checkout")
        return path

    return locate
