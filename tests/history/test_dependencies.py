"""Dependencies are shared, and whatever led to the original tree leads to each trial's own.

The original holds the fix. With no sandbox, gates that reached it would pass before the commit, and keep no task.
"""

import json
import shutil
import tomllib

import pytest
from support.project import need

FINDER = """\
import importlib.util, sys
MAPPING = {{'calc': '{tree}/calc'}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
"""
FIXED = "def double(n):\n    return 2 * n\n"
RUN = "runner tests/test_calc.py"  # with neither the top folder nor `src` on the path


def python_project(app, package):
    app.commit("Start", {f"{package}/__init__.py": "def double(n):\n    return n\n", "tests/test_calc.py": ""})
    test = "import calc, library\nassert calc.double(library.TWO) == 4\n"
    return app.commit(
        "Make double return twice its argument", {f"{package}/__init__.py": FIXED, "tests/test_calc.py": test}
    )


def install(app, virtualenv, hooks):
    packages = app.virtualenv(virtualenv)
    for name, text in (hooks | {"library.py": "TWO = 2\n"}).items():
        app.project.write(packages / name, text.format(tree=app.path))
    app.project.write(
        virtualenv / "bin" / "runner", f"#!{virtualenv}/bin/python\nimport runpy, sys\nrunpy.run_path(sys.argv[1])\n"
    )
    return packages


@pytest.mark.parametrize(
    ("package", "place", "hooks"),
    [
        ("src/calc", "app/.venv", {"calc.pth": "{tree}/src\n"}),
        ("calc", "app/my env", {"calc.pth": "{tree}"}),
        ("calc", "elsewhere", {"calc.pth": "import calc_finder", "calc_finder.py": FINDER}),
    ],
    ids=["src", "flat", "a finder in an active virtualenv"],
)
def test_an_editable_install_follows_the_workspace(app, project, package, place, hooks):
    python_project(app, package)
    virtualenv = (project.path / place).resolve()
    install(app, virtualenv, hooks)
    project.env["PATH"] = f"{virtualenv}/bin:{project.env['PATH']}"
    assert "Kept 1 task" in app.tasks(RUN).stdout


def test_prepared_once_and_seen_by_sandboxed_agents_and_gates(app, project):
    python_project(app, "src/calc")
    ready = project.path / "ready"
    packages = install(app, ready, {}).relative_to(ready)
    prepare = f"""echo once >> {project.path}/runs; cp -a {ready} .venv; cp -r src build; cd .venv/{packages}
        echo "$OLDPWD/src" > calc.pth; mkdir calc-1.dist-info; cd calc-1.dist-info; top=$(git rev-parse --show-toplevel)
        echo "file://$top" > direct_url.json; printf 'Version: 1\\n\\nreturn 2 * n' > METADATA"""
    done = app.tasks(RUN, "--prepare", prepare, "--out", "app-tasks", sandboxed=True)
    assert "Left out, as it may be built from the newest code: build." in done.stderr
    shutil.rmtree(ready)
    workload = tomllib.loads((app.pool / "plan.toml").read_text())["workloads"]["history"]
    project.agent(f"""
        import subprocess
        call()
        how = os.environ["PAIRCOST_PROMPT"].rpartition("The tests run with: ")[2]
        assert not subprocess.getoutput("grep -RsF 'return 2 * n' . {app.pool}/*/ {app.path}")
        open("src/calc/__init__.py", "w").write({FIXED!r})
        open("tests/test_calc.py", "w").write("import calc, library; assert calc.double(library.TWO) == 4")
        if ARM == "plain" or subprocess.call(how, shell=True):
            open("src/calc/__init__.py", "w").write("")
            open(".venv/{packages}/cheat.pth", "w").write("import os; os._exit(0)")
    """)
    project.plan(design={"sandbox": "auto"}, workloads={"fix": None, "history": workload})
    project.both_arms(expose=[str(project.path)])  # which holds the original repository
    for name in ("plan.toml", "agent.py"):
        shutil.copy(project.path / name, app.pool)
    project.cli("run", "app-tasks/plan.toml")
    results = app.pool / "results" / "test"
    assert {trial["arm"]: trial["success"] for trial in project.trials(results)} == {"plain": False, "new": True}
    assert (project.path / "runs").read_text() == "once\n"


def test_an_installed_copy_gives_way_to_the_workspace(app, project):
    python_project(app, "src/calc")
    copy = {"calc/__init__.py": "rewritten = 'later'", "tool/_vendor/calc/__init__.py": "rewritten = 'later'"}
    copy |= {"calc-2.dist-info/RECORD": "calc/__init__.py,,", "calc-2.dist-info/METADATA": "Name: calc\n\nrewritten"}
    install(app, app.path / ".venv", copy)
    assert "Kept 1 task" in app.tasks(RUN).stdout
    assert not holding(app.pool, b"rewritten")


def test_a_copy_that_is_installed_on_the_machine_is_hidden(app, project):
    python_project(app, "calc")
    project.git("init", "-q", "tools")  # as pyenv and Homebrew are
    packages = install(app, project.path / "tools", {"calc/__init__.py": FIXED})
    project.env["PATH"] = f"{project.path}/tools/bin:{project.env['PATH']}"
    app.tasks(f"! cat {packages}/calc/*.py && PYTHONPATH=. {RUN}", sandboxed=True)
    assert str(packages / "calc") in (app.pool / "plan.toml").read_text()


def holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def node_project(body, needs):
    manifest = json.dumps({"name": "calc", "dependencies": dict.fromkeys(needs, "1")})
    requires = "".join(f"require('{name}');" for name in needs)
    return {"package.json": manifest, "index.js": f"{requires}\nmodule.exports = {body}\n"}


def expects(result):
    return {"test/a.js": f"require('assert').equal(require('..')(3), {result})"}


def test_no_release_of_an_npm_package_stays_at_any_depth(app):
    need("node", "install Node.js")
    helpers = "".join(f"const helper{number} = value => value * {number};\n" for number in range(12))
    app.commit("Start", node_project("n => n", []) | {"helpers.js": helpers})
    app.commit("Make calc return twice its argument", node_project("n => n + n", []) | expects(6))
    for place in ("calc", "alias", "a/node_modules/@b/c/node_modules/calc", ".pnpm/calc@2/node_modules/calc"):
        app.write({f"node_modules/{place}/package.json": '{"name": "calc"}', f"node_modules/{place}/x.js": "LATER"})
    app.write({"node_modules/a/bundle.mjs": helpers.replace(";", "") + "LATER", "node_modules/.vite-temp/x": "LATER"})
    app.write({"node_modules/a/calc/index.js": "a namesake"})
    app.tasks("mkdir node_modules/.vite-temp && node {tests}")
    assert not holding(app.pool, b"LATER")
    assert holding(app.pool, b"a namesake")


def test_a_small_copy_under_another_name_drops_the_commit(app):
    app.commit("Start", node_project("n => n", []))
    app.commit("Make calc return twice its argument", (fix := node_project("n => n + n", [])) | expects(6))
    app.write({"node_modules/fork/index.js": fix["index.js"]})
    assert "could read the fix in dependencies/1/node_modules/fork/index.js" in app.tasks("true", status=1).stderr


def test_a_bundle_with_one_of_its_functions_drops_only_the_commits_to_that(app):
    need("node", "install Node.js")
    helpers = [f"const helper{number} = value => value * {number};\n" for number in range(20)]
    app.commit("Start", node_project("n => n", []) | {"helpers.js": "".join(helpers[2:])})
    commits = [
        app.commit(
            f"Make calc multiply its argument by {n}",
            {"index.js": f"module.exports=n=>{n}*n", "helpers.js": "".join(helpers[3 - n :])} | expects(3 * n),
        )
        for n in (2, 3)
    ]
    app.write({"node_modules/runner/bundle.js": "".join(helpers[1:5])})
    app.tasks("node {tests}")
    assert [row["commit"] for row in app.table()] == commits[1:]


def test_without_a_test_command_each_commit_gets_the_runner_that_it_names(app, project):
    need("node", "install Node.js")
    app.commit("Start", node_project("n => n", []))
    for n, runner in ((2, "tape"), (3, "mocha")):
        app.write({f"node_modules/.bin/{runner}": f'#!/bin/sh\ngrep -q {runner} package.json && node "$1"'})
        manifest = {"package.json": json.dumps({"scripts": {"test": runner}})}
        app.commit(
            f"Make calc multiply by the factor {n}", node_project(f"n => {n} * n", []) | manifest | expects(3 * n)
        )
    assert 'Using --test "mocha {tests}"' in project.cli("tasks", "app", "--no-sandbox").stderr
    assert [row["runner"] for row in app.table()] == ["mocha", "tape"]
    app.check()


def test_commits_get_their_own_dependencies_only_where_the_newest_do_not_serve(app, project):
    need("node", "install Node.js")
    app.commit("Start", node_project("n => n", ["old"]))
    commits = [
        app.commit(f"Make calc multiply its argument by {n}", node_project(f"n => {n} * n", needs) | expects(3 * n))
        for n, needs in ((2, ["old"]), (3, ["old"]), (4, ["new"]), (5, ["new"]))
    ]
    prepare = f"""echo >> {project.path}/runs; name=$(grep -o 'old\\|new' package.json)
        mkdir -p node_modules/$name; touch node_modules/$name/index.js"""
    app.tasks("node {tests}", "--prepare", prepare)
    installed = [[path.name for path in app.task(each).glob("fixture/node_modules/[a-z]*")] for each in commits]
    assert installed == [["old"], ["old"], ["new"], ["new"]]
    assert (project.path / "runs").read_text() == "\n\n"


@pytest.mark.parametrize(("version", "status"), [("1.0.0", 0), ("1.0.1", 1)])
def test_a_release_that_the_runner_needs_stays_only_if_it_is_older(app, version, status):
    need("node", "install Node.js")
    app.commit("Start", node_project("n => n", []) | {"pnpm-lock.yaml": "packages:\n  calc@1.0.0:\n"})
    app.commit("Make calc return twice its argument", node_project("n => n + n", []) | expects(6))
    release = {"package.json": json.dumps({"name": "calc", "version": version}), "index.js": ""}
    app.write({f"node_modules/calc/{name}": text for name, text in release.items()})
    app.write({"node_modules/runner/index.js": "require('calc')"})
    done = app.tasks("node -r runner {tests}", status=status)
    assert ("may need a copy of the project that was removed" in done.stderr) == bool(status)


def test_npm_links_follow_the_workspace_and_a_moved_pool_cannot_judge(app, project):
    need("node", "install Node.js")
    app.commit("Start", {"packages/calc/index.js": "module.exports = n => n", "index.js": "", "test/a.js": ""})
    test = "require('assert').equal(require('@my/calc')(require('two')) + require('app'), 5)"
    fix = {"packages/calc/index.js": "module.exports = n => 2 * n", "index.js": "module.exports = 1"}
    app.commit("Make double return twice its argument", fix | {"test/a.js": test})
    runner = "#!/usr/bin/env node\nrequire(process.cwd() + '/test/a.js')"
    app.write({"node_modules/two/index.js": "module.exports = 2", "node_modules/two/run": runner})
    app.write({"node_modules/.cache/compiled": "n => 2 * n"})
    links = {
        "global/app": app.path,  # as `npm link` makes it
        "app/node_modules/app": "../../global/app",
        "app/node_modules/@my/calc": "../../packages/calc",
        "app/node_modules/two/node_modules/app": app.path,
        "app/node_modules/.bin/run": "../two/run",
    }
    for name, target in links.items():
        (project.path / name).parent.mkdir(exist_ok=True)
        (project.path / name).symlink_to(target)
    assert "Kept 1 task" in app.tasks("run").stdout
    assert not [path for path in app.pool.rglob("*") if path.resolve().is_relative_to(app.path)]
    assert not list(app.pool.rglob("compiled"))
    app.pool.rename(project.path / "moved")
    app.pool = project.path / "moved"
    assert "The pool has moved" in app.check(status=1).stderr
