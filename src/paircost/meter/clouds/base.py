"""What the meter needs to know about a cloud that sells models: its address, its credentials and its clients' modes."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from multidict import CIMultiDict

from paircost.errors import BadInputError
from paircost.util.logs import hide_in_log
from paircost.util.secrets import hide

_SECRETS_KEPT = 12  # a reply may still quote a token that has since been renewed


class CredentialsError(BadInputError):
    """A cloud's library is missing, or found no credentials that work."""


@dataclass
class Outgoing:
    """The parts of a request that credentials cover or change."""

    method: str
    url: str
    headers: CIMultiDict[str]
    body: bytes


class Cloud(ABC):
    """One arm's account at a cloud. It knows nothing of bodies, which are read by their path."""

    name: ClassVar[str]
    extra: ClassVar[str]  # the extra that installs its library
    clients: ClassVar[tuple[str, ...]]  # the named clients that have a mode for it
    own_address: ClassVar[re.Pattern[str]]  # the only remote hosts that get its credentials unasked
    model_calls: ClassVar[re.Pattern[str]]  # the only paths that are sent, since credentials can do much else
    key_variables: ClassVar[tuple[str, ...]] = ()  # of a key that needs no library
    secret_variables: ClassVar[tuple[str, ...]] = ()  # those that the library reads
    file_variables: ClassVar[tuple[str, ...]] = ()  # those that name a file of credentials
    region_variables: ClassVar[tuple[str, ...]] = ()
    # Claude Code's own: the one that selects this cloud, the one for its address, and the one that skips signing in.
    mode_variables: ClassVar[tuple[str, ...]] = ()
    endpoint_variables: ClassVar[tuple[str, ...]] = ()  # of its address, where setting one also selects this cloud
    no_address = ""  # what to do if `address` gives none

    def __init__(self, environment: Mapping[str, str], client: str, model: str | None, region: str | None) -> None:
        self.environment = environment
        self.client = client
        self.model = model or ""
        self.region = region or self.setting(*self.region_variables)
        self.secrets: tuple[str, ...] = ()
        self._credentials: Any = None
        self._lock = threading.Lock()
        if self.region and not re.fullmatch(r"[a-z0-9-]+", self.region):
            raise BadInputError(f"{' or '.join(('The region', *self.region_variables))} is not a region's name.")

    @abstractmethod
    def address(self) -> str | None:
        """Return the cloud's own address for this account, with no path unless the user gave one."""

    @property
    def base_path(self) -> str:
        """The path that an address with none gets."""
        return ""

    @classmethod
    def address_variables(cls) -> tuple[str, ...]:
        """Return the variables from which clients take its address."""
        return cls.mode_variables[1:2]

    @abstractmethod
    def client_variables(self, meter_url: str, key: str) -> dict[str, str]:
        """Return the variables that put a client in this cloud's mode, with the meter as its address."""

    @property
    def codex_built_in(self) -> str | None:
        """Codex's own `model_provider` for this cloud, if it has one."""
        return None

    def key_header(self, variable: str, key: str) -> dict[str, str]:
        """Return the header for a key that was found in this variable."""
        return {"Authorization": f"Bearer {key}"}

    def addressed(self, url: str) -> str:
        """Return a call's address, with whatever the client was not told filled in."""
        return url

    def check(self, *, signs: bool) -> None:
        """Raise if no call could be made. It may fetch a token, which is free."""
        if signs:
            self.authorize(Outgoing("POST", "https://localhost/", CIMultiDict(), b""))

    @property
    def price_region(self) -> str | None:
        """The price card's region for its calls, where neither the model's name nor the path gives it."""
        return None

    @abstractmethod
    def load_credentials(self) -> Any:
        """Return the library's credentials, from wherever it finds them."""

    @abstractmethod
    def sign(self, credentials: Any, request: Outgoing) -> list[str | None]:
        """Add a signature or a token to a request, renewing it if that is due. Return the secrets used."""

    def authorize(self, request: Outgoing) -> None:
        """Add the library's credentials to a request. This blocks while they are renewed."""
        with self._lock:
            try:
                self._credentials = self._credentials or self.load_credentials()
                used = self.sign(self._credentials, request)
            except ImportError:
                install = f"install paircost with its extra, as in: pip install '.[{self.extra}]'"
                keys = f"Set {self.key_variables[0]}, or" if self.key_variables else "Name a token in `key_env`, or"
                raise CredentialsError(f"Signing in to {self.name} needs its library. {keys} {install}") from None
            except Exception as error:  # each library has many kinds, and runs the user's own helpers
                self._credentials = None  # the user may yet sign in again
                said = hide(" ".join(str(error).split()), [*self.secrets, *map(self.setting, self.secret_variables)])
                raise CredentialsError(f"No working credentials for {self.name}: {said[:600]}") from None
            self.secrets = tuple(dict.fromkeys(filter(None, [*used, *self.secrets])))[:_SECRETS_KEPT]
            hide_in_log(*used)

    def forget_credentials(self) -> None:
        """Have them looked for anew, since the cloud has refused them."""
        with self._lock:
            self._credentials = None

    def setting(self, *variables: str) -> str | None:
        """Return the value of the first of these variables that is set."""
        return next(filter(None, (self.environment.get(name, "").strip() for name in variables)), None)

    def claude_code_mode(self, meter_url: str) -> dict[str, str]:
        use, address, skip_sign_in = self.mode_variables
        return {use: "1", address: meter_url, skip_sign_in: "1"}
