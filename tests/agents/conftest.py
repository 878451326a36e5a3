import pytest
from support.clients import MODEL
from support.project import need_client

from paircost.rehearsal.script import Script


@pytest.fixture
def claude(project):
    need_client("claude")
    project.use_client("claude-code", MODEL, effort="medium")
    project.upstream.default = Script(("touch done.txt",))
    project.plan(design={"pairs": 1})
    return project
