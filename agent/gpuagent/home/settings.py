"""What is saved under GPUAGENT_HOME, and the environment variables that override it.

The login serves every machine that shares the home. All else is kept in a folder for each machine.
"""

import contextlib
import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gpuagent.errors import AgentError, Exit
from gpuagent.home.identity import candidate_ids, operating_system
from gpuagent.home.wsl_folders import gather_stranded_runs, lasting_folder
from gpuagent.report import Facts, Machine, Name
from gpuagent.system.files import write_durably
from gpuagent.system.terminal import one_line


class _Saved(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)


class _Login(_Saved):
    server: str | None = None
    token: str | None = Field(None, repr=False)
    ca_file: Path | None = None
    provisional: bool = False  # Saved by `gpuboard start`, which may replace it.


class _Preferences(_Saved):
    name: Name | None = None
    labels: Facts = Field(default_factory=dict)
    exclude: list[Name] = Field(default_factory=list)


@dataclass(frozen=True)
class AgentSettings:
    machine_id: str
    state_dir: Path
    name: str
    labels: dict[str, str]
    exclude: list[str]
    server: str | None
    token: str | None = field(repr=False)
    ca_file: Path | None

    def describe_machine(self) -> Machine:
        return Machine(id=self.machine_id, name=self.name, labels=self.labels, os=operating_system())


def load_settings() -> AgentSettings:
    state_dir = _state_dir()
    preferences = _load(_Preferences, state_dir / "settings.json")
    if name := _variable("GPUAGENT_NAME"):
        preferences = _changed(preferences, {"name": name})
    login = _load(_Login, _home() / "login.json")
    server = server_address(given) if (given := _variable("GPUAGENT_SERVER")) else login.server
    if server != login.server:
        login = _Login()  # A saved token goes only to the server that it was saved for.
    token, ca_file = given_credentials()
    name = preferences.name or socket.gethostname() or state_dir.name
    if not _variable("GPUAGENT_MACHINE_ID"):
        gather_stranded_runs(state_dir, name)
    return AgentSettings(
        machine_id=state_dir.name,
        state_dir=state_dir,
        name=name,
        labels=preferences.labels,
        exclude=preferences.exclude,
        server=server,
        token=token or login.token,
        ca_file=ca_file or login.ca_file,
    )


def given_credentials() -> tuple[str | None, Path | None]:
    """The token and the CA file in the environment."""
    ca_file = _variable("GPUAGENT_CA_FILE")
    return _variable("GPUAGENT_TOKEN"), Path(ca_file).expanduser() if ca_file else None


def saved_ca_file(server: str) -> Path | None:
    """So that a new token for the same server needs no --ca-file."""
    with contextlib.suppress(AgentError):
        login = _load(_Login, _home() / "login.json")
        return login.ca_file if login.server == server else None
    return None


def has_own_server() -> bool:
    """Whether a person has chosen a server, by logging in or in the environment."""
    login = _load(_Login, _home() / "login.json")
    return bool(_variable("GPUAGENT_SERVER") or (login.server and not login.provisional))


def save_settings(**changes: object) -> None:
    """Save this machine's `name`, `labels` or `exclude`."""
    path = _state_dir() / "settings.json"
    _save(path, _changed(_load(_Preferences, path), changes).model_dump_json(indent=2))


def save_login(server: str, token: str, ca_file: Path | None, *, provisional: bool = False) -> Path:
    if ca_file:
        # A scheduled run must not depend on a file in someone's downloads.
        pem = ca_file.read_text(encoding="ascii", errors="ignore")
        certificates = re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", pem)
        ca_file = _home() / "ca.pem"
        _save(ca_file, "\n".join(certificates))
    path = _home() / "login.json"
    login = _Login(server=server, token=token, ca_file=ca_file, provisional=provisional)
    _save(path, login.model_dump_json(indent=2))
    return path


def server_address(text: str) -> str:
    """One spelling for each server, however its address was pasted."""
    try:
        url = urlsplit(text.strip())
        port = url.port
    except ValueError as error:
        raise AgentError(f"The server's address is not a URL: {error}", Exit.USAGE) from None
    if url.scheme not in ("http", "https") or not url.hostname:
        raise AgentError("The server's address must start with http:// or https:// and a host", Exit.USAGE)
    if url.username or url.password or url.query:
        raise AgentError("The server's address must hold no user, password or ?query", Exit.USAGE)
    default_port = {"http": 80, "https": 443}[url.scheme]
    host = url.netloc.lower().removesuffix(f":{port}" if port == default_port else "")
    return f"{url.scheme}://{host}{re.sub(r'/api/v1(/.*)?$', '', url.path).rstrip('/')}"


def unusable_home(cause: str | None) -> AgentError:
    return AgentError(f"Cannot use {_home()}: {cause}. Set GPUAGENT_HOME to a folder that you can write to.")


def first_problem(error: ValidationError) -> str:
    problem = error.errors(include_input=False)[0]
    where = ".".join(map(str, problem["loc"]))
    return one_line(f"{where}: {problem['msg']}" if where else problem["msg"])


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _home() -> Path:
    given = _variable("GPUAGENT_HOME")
    return Path(given).expanduser().absolute() if given else platformdirs.user_data_path("gpuagent", False)


def _state_dir() -> Path:
    given = _variable("GPUAGENT_MACHINE_ID")
    if given and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", given):
        raise AgentError("GPUAGENT_MACHINE_ID takes up to 100 letters, digits, '.', '_' and '-'", Exit.USAGE)
    folders = [_home() / "machines" / candidate for candidate in ([given] if given else candidate_ids())]
    try:
        # An id that is in use outlasts the arrival of another network adapter.
        folder = next(filter(Path.is_dir, folders), folders[0])
        folder.mkdir(parents=True, exist_ok=True)
        return folder if given else lasting_folder(folder)
    except OSError as error:
        raise unusable_home(error.strerror) from None


def _load[SavedT: _Saved](model: type[SavedT], path: Path) -> SavedT:
    try:
        return model.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except FileNotFoundError:
        return model()
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        raise AgentError(f"{path} is damaged ({first_problem(error)}). Correct or delete it.") from None


def _changed(preferences: _Preferences, changes: dict[str, object]) -> _Preferences:
    try:
        return _Preferences.model_validate(preferences.model_dump() | changes)
    except ValidationError as error:
        raise AgentError(f"Bad setting {first_problem(error)}", Exit.USAGE) from None


def _save(path: Path, text: str) -> None:
    try:
        write_durably(path, text + "\n")
    except OSError as error:
        raise AgentError(f"Cannot write {path}: {error.strerror}") from None
