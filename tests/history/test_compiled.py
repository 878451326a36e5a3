"""Rust and Go: tests inside source files, dependencies read offline, and warm caches with nothing of the fix."""

import json
import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import need

from paircost.history.candidates import find_candidates
from paircost.history.commits import History
from paircost.history.inline_tests import inline_tests
from paircost.history.roles import Roles
from paircost.trial.delivery import rust_tests
from paircost.trial.delivery.oracle import add_oracle

PIECES = [
    'fn a() -> &\'static str { "}" }\n',
    "#[cfg(test)]\nmod tests {\n    #[test]\n    fn b() { assert_eq!('}', '}'); } // }\n}\n",
    '#[should_panic]\n#[test]\nfn c() /* { */ { panic!(r#""}"#) }\n',
    "#[cfg(test)]\nmod more;\n",
    "#[derive(Debug)]\nstruct D;\n",
]


@given(st.lists(st.sampled_from(PIECES), unique=True), st.lists(st.sampled_from(PIECES), unique=True))
def test_the_commits_tests_replace_the_agents_and_its_code_stays(commit, work):
    def lines(pieces, *, tests):
        return sorted("".join(piece for piece in pieces if ("test" in piece) == tests).split())

    code, tests = rust_tests.split(rust_tests.restore(rust_tests.split("".join(commit))[1], "".join(work), only=True))
    assert (sorted(code.split()), sorted(tests.split())) == (lines(work, tests=False), lines(commit, tests=True))


def test_inline_tests_are_never_written_through_a_link(project):
    project.write("oracle/lib.rs.paircost-tests", PIECES[1])
    project.write("work/real.rs", PIECES[0])
    (project.path / "work" / "lib.rs").symlink_to("real.rs")
    add_oracle(project.path / "oracle", project.path / "work")
    assert {path.name: path.read_text() for path in (project.path / "work").iterdir()} == {"real.rs": PIECES[0]}


def test_a_tested_module_must_stay_declared(app, tmp_path):
    app.commit("Start", {"src/lib.rs": "pub mod a;\n#[cfg(unix)]\nmod c;\n", "src/a.rs": f"mod b;\n{PIECES[3]}"})
    app.commit("Add tests", dict.fromkeys(["src/a/b/mod.rs", "src/c.rs"], PIECES[0] + PIECES[1]))
    history = History(app.path, tmp_path / "clone")
    found = next(find_candidates(history, history.commits(1), Roles([], "true", [])))
    modules = {
        path: re.findall(r"mod (\w+)", tests)
        for path, tests in inline_tests(history, found.commit, found.split).items()
    }
    assert modules == {
        "src/a/b/mod.rs": ["tests"],
        "src/a.rs": ["more", "needs_b"],
        "src/lib.rs": ["needs_a"],
        "src/c.rs": ["tests"],
    }


def add_to_path(project, program):
    need(program, "install it to test pools in its language")
    project.env["PATH"] = f"{Path(shutil.which(program)).parent}:{project.env['PATH']}"


def run_agent(app, project, script):
    """Run the pool with a scripted agent, and return each arm's success."""
    workload = tomllib.loads((app.pool / "plan.toml").read_text())["workloads"]["history"]
    project.agent(script)
    project.plan(design={"sandbox": "auto"}, workloads={"fix": None, "history": workload})
    for name in ("plan.toml", "agent.py"):
        shutil.copy(project.path / name, app.pool)
    project.cli("run", "app-tasks/plan.toml")
    return {trial["arm"]: trial["success"] for trial in project.trials(app.pool / "results" / "test")}


def in_caches(app, text):
    return [path for path in (app.pool / "dependencies").rglob("*") if path.is_file() and text in path.read_bytes()]


@pytest.mark.heavy
def test_rust(app, project):
    add_to_path(project, "cargo")
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.env["CARGO_HOME"] = str(project.path / "cargo")
    source = f"[source.crates-io]\nreplace-with = 'own'\n[source.own]\ndirectory = '{project.path}/crates'"
    project.write("cargo/config.toml", source)
    project.write("crates/two/Cargo.toml", "[package]\nname = 'two'\nversion = '1.0.0'")
    project.write("crates/two/src/lib.rs", "pub const TWO: u8 = 2;")
    project.write("crates/two/.cargo-checksum.json", json.dumps({"files": {}, "package": "0" * 64}))
    manifest = "[package]\nname = 'calc'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\ntwo = '1'"
    app.commit(
        "Start", {"Cargo.toml": "[workspace]\nmembers = ['calc']", "calc/Cargo.toml": manifest, "calc/src/lib.rs": ""}
    )
    code = "pub fn double(fixed_n: u8) -> u8 { two::TWO * fixed_n }\n"
    tests = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn four() { assert_eq!(super::double(2), 4); }\n}\n"
    fix = {"calc/src/lib.rs": "pub mod twice;\n", "calc/src/twice.rs": code + tests}
    commit = app.commit("Give twice a number's value", fix)
    app.tasks("cargo test --workspace", sandboxed=True)
    assert "`pub fn double(fixed_n: u8) -> u8` in calc/src/twice.rs" in (app.task(commit) / "prompt.md").read_text()
    assert not in_caches(app, b"fixed_n")
    script = """
        import subprocess
        call()
        open("calc/src/twice.rs", "w").write("pub fn double(n: u8) -> u8 { n + n }")
        if ARM == "new":  # the other arm's module is never compiled
            open("calc/src/lib.rs", "w").write("mod twice;")
            assert "Compiling two" not in subprocess.getoutput("cargo test")
    """
    assert run_agent(app, project, script) == {"plain": False, "new": True}


@pytest.mark.heavy
def test_go(app, project):
    add_to_path(project, "go")
    releases = {"two": "package two\nconst Two = 2\n", "calc": "package calc\n// fixedN\n"}
    for name, code in releases.items():
        module = f"module example.com/{name}\n"
        project.write(f"proxy/example.com/{name}/@v/v1.0.0.mod", module)
        project.write(f"proxy/example.com/{name}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
        with zipfile.ZipFile(project.path / f"proxy/example.com/{name}/@v/v1.0.0.zip", "w") as archive:
            for file, text in {"go.mod": module, "a.go": code}.items():
                archive.writestr(f"example.com/{name}@v1.0.0/{file}", text)
    project.env |= {"GOPROXY": (project.path / "proxy").as_uri(), "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    start = 'package calc\nimport "example.com/two"\nfunc Double(fixedN int) int { return two.Two }\n'
    files = {"go.mod": "module example.com/calc\ngo 1.18\nrequire example.com/two v1.0.0\n", "a.go": start}
    files["tools/go.mod"] = "module example.com/tools\ngo 1.18\nrequire example.com/calc v1.0.0\n"
    app.write(files)
    subprocess.run(["go", "mod", "download", "example.com/two"], cwd=app.path, env=project.env, check=True)
    app.commit("Start", files | {"go.sum": (app.path / "go.sum").read_text()})
    test = 'package calc\nimport "testing"\nfunc TestFour(t *testing.T) { if Double(2) != 4 { t.Fail() } }\n'
    app.commit(
        "Make Double return twice its argument", {"a.go": start.replace("Two }", "Two * fixedN }"), "a_test.go": test}
    )
    app.tasks("go test {tests}", sandboxed=True)
    assert not in_caches(app, b"fixedN")
    script = f"""
        import subprocess
        call()
        open("a_test.go", "w").write({test!r})
        if ARM == "new":
            open("a.go", "w").write({start.replace("Two }", "Two + fixedN }")!r})
            compiled = [line for line in subprocess.getoutput("go test -x").splitlines() if "/compile " in line]
            assert compiled and all(" -p example.com/calc " in line or " -p main " in line for line in compiled)
    """
    assert run_agent(app, project, script) == {"plain": False, "new": True}
