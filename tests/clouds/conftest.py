import pytest
from support.cloud import Cloud


@pytest.fixture
def cloud(project):
    return Cloud(project)
