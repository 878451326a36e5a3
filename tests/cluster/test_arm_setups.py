"""An arm's overlay, settings and remote server, on a worker."""

import json
import os

from cluster.dask_cluster import DaskCluster
from support.clients import MODEL
from support.mcp import serve_over_http
from support.project import need, need_client

from paircost.rehearsal.script import Script


def test_they_travel_and_the_secret_is_the_workers_own(project, tmp_path):
    need_client("claude")
    need("bwrap", "install bubblewrap")
    project.use_client("claude-code", MODEL)
    project.upstream.default = Script(("touch done.txt",))
    project.write("repo/CLAUDE.md", "OLD_RULE")
    project.write("variant/CLAUDE.md", "NEW_RULE")
    project.write("more.md", "FROM_ARGS")
    script = project.write("own/say it.sh", '#!/bin/sh\necho "RAN $0"\n')
    hook = {"type": "command", "command": f'"{script}"'}
    project.write("own/settings.json", json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}))
    url = serve_over_http(project.upstream, "made-up-workers-token", "")
    new = {"overlay": "variant", "settings": "own/settings.json", "args": ["--append-system-prompt-file", "more.md"]}
    new["mcp_servers"] = {"tracker": {"url": url, "headers_env": {"Authorization": "TRACKER_TOKEN"}}}
    project.plan(arms={"new": new}, design={"pairs": 1, "sandbox": "auto"}, limits={"reruns": 0})
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers(PATH=project.env["PATH"], TRACKER_TOKEN="made-up-workers-token")
        project.run("--cluster", cluster.address)

    (sent, *_later) = (call.body.decode() for call in project.upstream.calls if b"NEW_RULE" in call.body)
    assert "OLD_RULE" not in sent and "FROM_ARGS" in sent and "mcp__tracker__find" in sent
    assert f"{os.sep}mirror{script}" in sent
    assert [trial["success"] for trial in project.trials()] == [True, True]
