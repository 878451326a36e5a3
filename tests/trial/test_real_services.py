"""The services of the manual, with the real PostgreSQL and Redis."""

import asyncio
import re
import tomllib
from pathlib import Path

import pytest
from support.project import need
from support.upstream import message

pytestmark = pytest.mark.heavy
ROWS = "psql -qAt -c 'select count(*) from orders' && redis-cli llen orders"


def services_of_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "gates.md").read_text()
    (block,) = (each for each in re.findall(r"```toml\n(.*?)```", page, re.DOTALL) if "services" in each)
    return tomllib.loads(block)["workloads"]["api"]["services"]


def test_four_pairs_at_once_share_no_database(project):
    for program in ("pg_isready", "redis-server"):
        need(program, "install postgresql and redis-server")
    project.write("repo/schema.sql", "")
    together = asyncio.Barrier(4)

    async def answer(_request, _seen):
        await together.wait()  # so each has written before any reads
        return message()

    project.upstream.answer = answer
    project.agent(f"""
        open("schema.sql", "w").write("create table orders (id int);")
        os.system("psql -q -f schema.sql -c 'insert into orders values (1)' && redis-cli rpush orders 1")
        call()
        os.system({f"({ROWS}) > seen.txt"!r})
    """)
    gates = [
        {"name": "migrate", "run": "psql -v ON_ERROR_STOP=1 -f schema.sql"},
        {"name": "clean", "run": f'test "$( ({ROWS}) | xargs)" = "0 0"'},
        {"name": "alone", "run": 'test "$(xargs < seen.txt)" = "1 1"'},
    ]
    workload = {"services": services_of_the_manual(), "gates": gates}
    design = {"sandbox": "auto", "pairs": 4, "concurrency": 4}
    project.plan(design=design, limits={"trial_cap_usd": 1, "trial_timeout_s": 200}, workloads={"fix": workload})
    project.run()
    assert [trial["success"] for trial in project.trials()] == [True] * 8


def test_postgresql_runs_with_its_packaged_defaults(project):
    need("pg_config", "install postgresql")
    start = "PATH=$(pg_config --bindir):$PATH\ninitdb -D pgdata -A trust --no-sync && exec postgres -D pgdata -F\n"
    project.write("start-postgres", f"#!/bin/sh\n{start}")
    create = "psql postgres -c 'create table orders ()'"
    project.agent(f"call(); os.system({create!r}) or solve()")
    workload = {
        "services": [{"name": "db", "run": "./start-postgres", "ready": "pg_isready"}],
        "gates": [{"name": "clean", "run": f"test -f done.txt && {create}"}],
    }
    project.plan(design={"sandbox": "auto", "pairs": 1}, workloads={"fix": workload})
    project.run()
    assert [trial["success"] for trial in project.trials()] == [True, True]
