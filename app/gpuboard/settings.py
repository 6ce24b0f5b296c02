"""The server's settings, each from an environment variable that begins with GPUBOARD_."""

import socket
from ipaddress import ip_address
from pathlib import Path

import psutil
from platformdirs import user_data_path
from pydantic import AnyHttpUrl, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "afs",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "glusterfs",
    "sshfs",
)


def _default_database() -> str:
    folder = user_data_path("gpuboard", appauthor=False)
    # Labs share home folders, and two hosts that open one SQLite file corrupt it.
    name = f"gpuboard-{socket.gethostname()}.db" if _is_shared(folder.resolve()) else "gpuboard.db"
    return f"sqlite:///{folder / name}"


def _is_shared(folder: Path) -> bool:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "")
    return kind.removeprefix("fuse.").startswith(_NETWORK_FILE_SYSTEMS)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GPUBOARD_", env_ignore_empty=True)

    database_url: str = Field(default_factory=_default_database, repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    url: AnyHttpUrl | None = None
    notify: SecretStr | None = None
    public: bool = False
    workers: int = Field(1, ge=1, le=64)
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    trusted_proxies: str = "127.0.0.1,::1"
    max_body_bytes: int = Field(16 * 2**20, ge=1024)
    requests_per_minute: int = Field(30_000, ge=1)

    @field_validator("url")
    @classmethod
    def _is_a_root(cls, url: AnyHttpUrl | None) -> AnyHttpUrl | None:
        if url and (url.path != "/" or url.query or url.username):
            raise ValueError("must be a scheme, host and port alone, such as https://gpuboard.example")
        return url

    @property
    def address(self) -> str:
        """Of the dashboard, where no request tells it."""
        if self.url:
            return str(self.url).rstrip("/")
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        scheme = "https" if self.tls_certificate else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def on_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"
