import pytest
from hypothesis import settings
from support.project import Project
from support.upstream import Upstream

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture
def upstream():
    with Upstream() as served:
        yield served


@pytest.fixture
def project(tmp_path, upstream):
    return Project(tmp_path, upstream)


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="Run the long form of the tests that have one.")
