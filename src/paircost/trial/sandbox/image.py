"""The sandbox of a task with an image: bubblewrap's namespaces, with a fresh layer over the image as their root."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from paircost.errors import BadInputError
from paircost.images.store import Image, ImageStore
from paircost.images.users import has_other_users
from paircost.plan.harbor import HarborTask
from paircost.trial.last_line import tail_of
from paircost.trial.process.commands import Command, Exit, Supervisors, no_time_limit
from paircost.trial.sandbox.base import Sandbox, SandboxSpec, SecondsLeft
from paircost.trial.sandbox.bubblewrap import Bubblewrap
from paircost.trial.sandbox.egress import Egress
from paircost.trial.sandbox.host_files import PROGRAMS, HostFiles
from paircost.trial.sandbox.image_namespaces import ImageNamespaces, compile_launcher
from paircost.trial.sandbox.layer_changes import LayerChanges
from paircost.trial.sandbox.shared import SharedNamespaces
from paircost.trial.sandbox.temporary import temporary_folder
from paircost.util.threads import in_thread

_HOSTS = b"127.0.0.1\tlocalhost sandbox\n::1\tlocalhost ip6-localhost ip6-loopback\n"
_NEEDS = "An image needs Linux 5.11 or later, and a $TMPDIR on a local disk that is not itself an overlay."


@dataclass
class Images:
    """A run's images on this machine."""

    digests: dict[str, str] = field(default_factory=dict)  # by each image's name
    _library: Path | None = None

    def image(self, name: str, harbor: HarborTask | None = None) -> Image:
        """Return an image, with the variables that a Harbor task adds for its agent."""
        if (image := (store := ImageStore()).get(self.digests[name])) is None:
            raise BadInputError(f"The image {name} is no longer in {store.folder}. Run the same command again.")
        return replace(image, env=image.env | harbor.agent.env) if harbor else image

    def sandbox(self, name: str, host: Sandbox, supervisors: Supervisors) -> "ImageSandbox":
        if not isinstance(host, Bubblewrap):
            raise BadInputError("A task with an image runs only on Linux, in the sandbox.")
        self._library = self._library or compile_launcher(host.scratch / "image-launcher")
        return ImageSandbox(host, supervisors, self._library, self.image(name))


@dataclass
class ImageSandbox(Sandbox):
    """Gives each confinement a fresh layer over one image. The trial's folder is there at its own path."""

    host: Bubblewrap
    supervisors: Supervisors
    library: Path
    image: Image
    without_skills: Collection[str] = ()  # the names of skills that an agent must not find in the image

    name = "bubblewrap"
    confines = True

    @property
    def removed_skills(self) -> list[str]:
        return [folder for folder in self.image.skills if Path(folder).name in self.without_skills]

    @asynccontextmanager
    async def confine(
        self, spec: SandboxSpec, changes: LayerChanges | None = None
    ) -> AsyncIterator["ImageConfinement"]:
        """Yield a confinement on a new layer, which starts with the `changes`."""
        host = self.host
        host.hosts.keep_metered(spec.upstreams)
        files, view = await in_thread(lambda: (self._host_files(spec), host.views.view(spec)))
        folder = Path(tempfile.mkdtemp(prefix="layer-", dir=host.scratch))
        async with temporary_folder(spec.writable, folder), Egress(host.hosts, spec.writable) as egress:
            (folder / "control").mkdir()
            services, env = host.ports(spec, egress)
            env |= {} if has_other_users() else {"TAR_OPTIONS": "--no-same-owner"}
            inner = ImageNamespaces(
                host.executable, view, services, folder, library=self.library, files=files, writable=spec.writable
            )
            confinement = ImageConfinement(
                inner, egress=egress, supervisors=self.supervisors, user=self.image.user, env=env
            )
            confinement.refused_hosts = egress.refused
            async with confinement.leftovers:
                await confinement.change(self._with_usual_changes(changes or LayerChanges(), spec, files))
                yield confinement

    def _host_files(self, spec: SandboxSpec) -> HostFiles:
        files = HostFiles(self.image)
        if spec.meter:  # an agent is this machine's program, and a gate is the image's
            files.add_programs(spec.readable, self.host.views.private)
            files.add_own_python()
        else:
            files.add_data(spec.readable)
        return files

    def _with_usual_changes(self, changes: LayerChanges, spec: SandboxSpec, files: HostFiles) -> LayerChanges:
        changes.write({"/etc/hosts": _HOSTS})
        changes.write(files.wrappers(), 0o755)
        changes.make_folders(["/tmp"])
        if not has_other_users() and self.image.locate("/etc/apt/apt.conf.d").is_dir():
            changes.write({"/etc/apt/apt.conf.d/one-user": b'APT::Sandbox::User "root";\n'})
        changes.delete(self.removed_skills if spec.meter else ())
        return changes


@dataclass
class ImageConfinement(SharedNamespaces):
    """Runs commands on one layer, each as `user`."""

    inner: ImageNamespaces
    egress: Egress = field(kw_only=True)
    supervisors: Supervisors = field(kw_only=True)
    user: str = field(kw_only=True)
    action: str = field(default="run", kw_only=True)  # see `image_launcher.py`
    aliases: dict[str, str] = field(default_factory=dict, kw_only=True)  # paths to replace, as arguments and folders

    async def change(self, changes: LayerChanges) -> None:
        await in_thread(lambda: changes.save(self.inner.folder / "changes.tar"))
        await self.unpack(self.inner.folder / "changes.tar")

    async def unpack(self, layer: Path) -> None:
        await self._ask("unpack", layer)

    async def processes(self) -> set[str]:
        """Return the command line of each that is running."""
        return set((await self._ask("processes")).splitlines())

    async def _ask(self, action: str, given: Path = Path("/dev/null")) -> str:
        """Have the launcher itself do something, and return what it printed."""
        (output := self.inner.folder / "output").write_bytes(b"")
        job = Command([action, "0"], Path("/"), {}, output, output, "The launcher", stdin=given, leave_running=True)
        ended = await super()._run(self.supervisors, job, no_time_limit, None)
        if ended.code != 0:
            advice = f"\n{_NEEDS}" if "The sandbox did not start" in str(ended) else ""
            raise LayerError(f"The image's layer failed. {ended.start_fault or tail_of(output, 300) or ended}{advice}")
        return output.read_text(errors="replace")

    async def _run(
        self, supervisors: Supervisors, job: Command, seconds_left: SecondsLeft, stop: asyncio.Event | None
    ) -> Exit:
        cwd, *argv = (self.aliases.get(word, word) for word in (str(job.cwd), *self.inner.files.translated(job.argv)))
        path = {"PATH": f"{job.env['PATH']}:{PROGRAMS}"} if "PATH" in job.env and self.action == "run" else {}
        job = replace(job, argv=[self.action, self.user, *argv], cwd=Path(cwd), env={**job.env, **path})
        return await super()._run(supervisors, job, seconds_left, stop)


class LayerError(BadInputError):
    """A layer could not be started or changed."""
