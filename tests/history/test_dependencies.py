"""Dependencies are shared, and whatever led to the original tree leads to each trial's own.

The original holds the fix. With no sandbox, gates that reached it would pass before the commit, and keep no task.
"""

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
    return app.commit("Make double really double", {f"{package}/__init__.py": FIXED, "tests/test_calc.py": test})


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


def test_an_installed_copy_of_the_fix_drops_the_commit(app, project):
    python_project(app, "calc")
    app.commit("Go on", {"calc/__init__.py": f"{FIXED}# later\n"})
    copy = {"calc/__init__.py": f"{FIXED}# later\n", "calc-1.dist-info/direct_url.json": '"file://{tree}"'}
    install(app, project.path / "elsewhere", copy | {"calc-1.dist-info/METADATA": ""})
    project.env["PATH"] = f"{project.path}/elsewhere/bin:{project.env['PATH']}"
    done = app.tasks(RUN, status=1)
    assert "the dependencies hold a copy of its code" in done.stdout
    assert "Install the project as editable" in done.stderr


def test_npm_links_follow_the_workspace_and_a_moved_pool_cannot_judge(app, project):
    need("node", "install Node.js")
    app.commit("Start", {"packages/calc/index.js": "module.exports = n => n", "index.js": "", "test/a.js": ""})
    test = "require('assert').equal(require('@my/calc')(require('two')) + require('app'), 5)"
    fix = {"packages/calc/index.js": "module.exports = n => 2 * n", "index.js": "module.exports = 1"}
    app.commit("Make double really double", fix | {"test/a.js": test})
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
    assert "The pool has moved" in project.cli("check", "moved/plan.toml", status=1).stderr
