"""Made-up installations, laid out as the real tools lay theirs out."""

import sys
import sysconfig
import tomllib
import venv

import pytest

SAYS_OK = "#!/bin/sh\necho ok"


def reads(path):
    return f'#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{path}"'


def test_bin_in_the_home_shows_nothing_else_of_it(machine):
    machine.write("home/bin/tool", SAYS_OK)
    machine.write("home/.local/bin/other", SAYS_OK)
    machine.on_path("home/bin", "home/.local/bin", "home", "missing", "/")
    private = ["home/notes", "home/lib/notes", "home/share/notes", "home/.local/share/client/auth.json"]
    for name in private:
        machine.write(name)
    assert machine.run("tool && other").out == "ok\nok\n"
    assert machine.contents(*private) == []


@pytest.mark.parametrize(
    ("root", "variable", "folder"),
    [
        (".pyenv", "PYENV_ROOT", ".pyenv/shims"),
        (".asdf", "ASDF_DATA_DIR", ".asdf/shims"),
        (".local/share/mise", "MISE_DATA_DIR", ".local/share/mise/shims"),
        (".rustup", "RUSTUP_HOME", ".cargo/bin"),
    ],
)
def test_a_version_manager_finds_its_toolchains_under_a_fresh_home(machine, root, variable, folder):
    machine.write(f"home/{root}/versions/1/tool", SAYS_OK)
    machine.write(f"home/{folder}/rustup", f'#!/bin/sh\nexec "${{{variable}:-$HOME/{root}}}/versions/1/tool"')
    machine.on_path(f"home/{folder}")
    assert machine.run("rustup").out == machine.run("rustup", sandboxed=False).out == "ok\n"


def test_credentials_beside_toolchains_are_hidden(machine):
    node = "home/.nvm/versions/node/v22"
    machine.write(f"{node}/bin/tool", reads("../lib/data"))
    machine.write(f"{node}/lib/data", "node ")
    machine.write("home/conda/bin/other", reads("../ssl/data"))
    machine.write("home/conda/ssl/data", "conda")
    machine.write("home/.cargo/bin/cargo", SAYS_OK)
    machine.on_path(f"{node}/bin", "home/conda/bin", "home/.cargo/bin")
    secrets = [f"{node}/etc/npmrc", "home/.cargo/credentials.toml", "home/.cargo/config.toml", "home/.npmrc"]
    secrets += ["home/conda/.condarc", "home/conda/conda-meta/state", "home/conda/envs/a/.condarc"]
    for name in secrets:
        machine.write(name)
    assert machine.run("tool; other").out == "node conda"
    assert machine.contents(*secrets) == []


def test_links_lead_to_packages_and_interpreters(machine):
    interpreter = machine.write("home/.local/share/runtime/bin/runtime", reads("../lib/data"))
    machine.write("home/.local/share/runtime/lib/data", "runtime ")
    machine.write("home/.local/share/tools/one/bin/one", f"#!{interpreter}\n")
    machine.link("home/.local/bin/one", "../share/tools/one/bin/one")
    machine.write("plan/node_modules/two/cli.js", reads("../dependency/data"))
    machine.write("plan/node_modules/dependency/data", "npm")
    machine.link("plan/node_modules/.bin/two", "../two/cli.js")
    machine.link("home/.local/bin/loop", "loop")
    machine.link("home/.local/bin/documents", machine.write("home/documents/file").parent)
    machine.on_path("home/.local/bin", "plan/node_modules/.bin")
    assert machine.run("one; two").out == "runtime npm"
    assert machine.contents("home/documents/file") == []


@pytest.mark.parametrize("place", ["plan/.venv", "plan"])
def test_a_virtualenv_in_the_plans_repository_works_and_shows_no_more(machine, place):
    venv.create(machine.root / place, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": place})
    machine.write(f"{packages}/installed.py", "print('ok')")
    private = ["plan/.git/HEAD", "plan/answer.py", f"{place}/pip.conf"]
    for name in private:
        machine.write(name)
    python = f"{place}/bin/python"
    assert machine.run([machine.root / python, "-c", "import installed, ssl"], readable=[python]).out == "ok\n"
    machine.on_path(f"{place}/bin")
    assert machine.run("python -c 'import installed'").out == "ok\n"
    assert machine.contents(*private) == []


def test_packages_of_pip_install_user_are_found(machine):
    packages = sysconfig.get_path("purelib", "posix_user", {"userbase": "home/.local"})
    machine.write(f"{packages}/installed.py", "print('ok')")
    machine.write("home/.local/bin/tool", f"#!{sys.base_prefix}/bin/python3\nimport installed")
    machine.on_path("home/.local/bin")
    assert machine.run("tool").out == "ok\n"


def test_chosen_versions_are_carried_over_without_mises_variables(machine):
    machine.write("home/.local/share/mise/shims/tool", SAYS_OK)
    machine.write("home/.tool-versions", "ruby 3.3\n")
    machine.write("home/.config/mise/config.toml", '[env]\nKEY = "x"\n[tools]\nnode = "22"\ngo = {version = "1.23"}')
    machine.on_path("home/.local/share/mise/shims")
    versions, settings = machine.run_all(["cat ~/.tool-versions", "cat ~/.config/mise/config.toml"])
    assert versions.out == "ruby 3.3\n"
    assert tomllib.loads(settings.out) == {"tools": {"node": ["22"], "go": ["1.23"]}}
