"""The profile's text, and the command around it. No test here runs Seatbelt itself."""

import asyncio
import json
import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from paircost.plan.hosts import HostRules
from paircost.trial.process.commands import Command, Supervisors, countdown
from paircost.trial.sandbox.base import SandboxSpec
from paircost.trial.sandbox.seatbelt import Seatbelt, profile
from paircost.trial.sandbox.view import Access, View

STRING = r'"(?:[^"\\]|\\.)*"'


@given(st.text(st.sampled_from('"\\()\n\r; é') | st.characters(codec="utf-8", exclude_characters="/\0")))
def test_a_path_stays_one_string(name):
    path = Path(f"/shown/x{name}")
    text, plain = (profile(View({str(each): Access.READ}, {}, []), []) for each in (path, Path("/plain")))
    assert re.sub(STRING, "", text) == re.sub(STRING, "", plain)
    assert json.loads(re.findall(STRING, text)[-1], strict=False) == str(path)


def test_the_profile_denies_by_default_and_puts_deeper_rules_later(tmp_path):
    work, plan, oracle = tmp_path / "scratch/work", tmp_path / "plan", tmp_path / "plan/data/oracle"
    for folder in (work, oracle):
        folder.mkdir(parents=True)
    stand_in, output = tmp_path / "sandbox-exec", tmp_path / "output"
    stand_in.write_text('#!/bin/sh\nprintf "%s\\n" "$2"; shift 2; exec "$@"')
    stand_in.chmod(0o755)

    async def run():
        sandbox = Seatbelt(str(stand_in), [plan, oracle], HostRules(["localhost:5432"]), work.parent)
        with Supervisors() as supervisors:
            async with sandbox.confine(SandboxSpec(work, [oracle.parent], ports=[20001])) as confinement:
                assert confinement.env["CLAUDE_CODE_TMPDIR"] == confinement.env["TMPDIR"]
                job = Command(["./missing"], work, {}, output, tmp_path / "errors")
                return await confinement.run(supervisors, job, countdown(30)), confinement.env["HTTPS_PROXY"]

    ended, proxy = asyncio.run(run())
    text = output.read_text()
    assert ended.code == 127
    assert text.startswith("(version 1)\n(deny default)\n") and text.count("(") == text.count(")")
    assert re.findall(rf'\((\w+ [\w* -]+) \(subpath "{re.escape(str(tmp_path))}/(.*)"', text) == [
        ("allow file-read* file-map-executable", "plan/data"),
        ("deny file-read* file-map-executable", "plan/data/oracle"),
        ("allow file-read* file-map-executable file-write*", "scratch/work"),
        ("allow network-bind network-outbound", "scratch/work"),
    ]
    assert re.findall(r'remote tcp "localhost:(.*)"', text) == [proxy.rpartition(":")[2], "5432", "20001"]
    assert re.findall(r'local tcp "localhost:(.*)"', text) == ["20001"]
