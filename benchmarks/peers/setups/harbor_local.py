"""The trial as a Harbor agent, in an environment that is a temporary folder where Harbor's own are containers."""

import asyncio
import json
import re
import shutil
import tempfile
from pathlib import Path

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

JOB = json.loads(Path("job.json").read_text())
CONTAINER_PATH = re.compile(r"(?<![\w./])/(?=(logs|tests)\b)")


class Command(BaseAgent):
    @staticmethod
    def name():
        return "command"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        await environment.exec(JOB["command"])


class Local(BaseEnvironment):
    capabilities = EnvironmentCapabilities(mounted=True)  # as with Docker, so that no log is copied

    @staticmethod
    def type():
        return "local"

    def _validate_definition(self):
        pass

    def _on_host(self, path):
        return self._root / str(path).lstrip("/")

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp())
        shutil.copytree(self.environment_dir, self._root / "work")
        (self._root / "logs").mkdir()
        for mount in self._mounts:
            self._on_host(mount["target"]).symlink_to(mount["source"])

    async def stop(self, delete):
        shutil.rmtree(self._root)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._on_host(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._on_host(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._on_host(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._on_host(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        line, pipe = CONTAINER_PATH.sub("../", command), asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_shell(line, cwd=self._root / "work", stdout=pipe, stderr=pipe)
        stdout, stderr = await process.communicate()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)
