"""The peers at pinned versions, each in a folder of its own outside the project's environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

VERSIONS = {"inspect": "0.3.299", "promptfoo": "0.126.0", "harbor": "0.26.0"}
_LEAST_NODE = (22, 22)  # promptfoo's
_LEAST_PYTHON_FOR_HARBOR = (3, 12)


def add_cache_option(parser):
    parser.add_argument(
        "--cache",
        type=lambda text: Path(text).resolve(),
        default=Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "paircost-peers"),
        metavar="DIR",
        help="where peers are installed (default: %(default)s)",
    )


def folder_of(peer, cache):
    return cache / f"{peer}-{VERSIONS[peer]}"


def install(peer, cache):
    folder = folder_of(peer, cache)
    if (folder / "installed").exists():
        return
    print(f"Installing {peer} {VERSIONS[peer]} in {folder}", file=sys.stderr)
    if peer == "promptfoo":
        _install_with_npm(f"promptfoo@{VERSIONS[peer]}", folder, _node(cache))
    elif peer == "inspect":
        install_with_pip(f"inspect-ai=={VERSIONS[peer]}", folder, sys.executable)
    else:
        new_enough = sys.version_info >= _LEAST_PYTHON_FOR_HARBOR
        install_with_pip(
            f"harbor=={VERSIONS[peer]}", folder, sys.executable if new_enough else _forge("python", 3.13, cache)
        )
    (folder / "installed").touch()


def install_with_pip(requirement, folder, python):
    subprocess.run([python, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", requirement], check=True)


def _install_with_npm(requirement, folder, node):
    env = os.environ | {"PATH": f"{node.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", requirement], env=env, check=True)
    (folder / "node").unlink(missing_ok=True)
    (folder / "node").symlink_to(node)


def _node(cache):
    if found := shutil.which("node"):
        version = subprocess.check_output([found, "--version"], text=True)
        if tuple(map(int, version.removeprefix("v").split(".")[:2])) >= _LEAST_NODE:
            return Path(found)
    return _forge("nodejs", 24, cache).with_name("node")


def _forge(package, version, cache):
    """A newer runtime than this machine's, from conda-forge."""
    folder = cache / f"{package}-{version}"
    if not shutil.which("micromamba"):
        sys.exit(f"A peer needs {package} {version}. Run this with it, or install micromamba, which will fetch it.")
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge"]
    subprocess.run([*create, f"{package}={version}"], check=True)
    return folder / "bin" / package
