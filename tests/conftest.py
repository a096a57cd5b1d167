import os
from pathlib import Path

import pytest
from support import Project

pytest_plugins = ["fixtures.home", "fixtures.town", "fixtures.two_meters", "fixtures.utility"]

os.environ.pop("COLUMNS", None)  # Commands would fit their output to it.


@pytest.fixture
def project(tmp_path):
    """An empty project folder."""
    return Project(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real files; tests that need it are skipped without one."""
    if "FEATURESTORE_DATA" not in os.environ:
        pytest.skip("FEATURESTORE_DATA is not set")
    folder = Path(os.environ["FEATURESTORE_DATA"]).resolve()
    os.environ["FEATURESTORE_DATA"] = str(folder)
    return folder
