"""The stack file's `monitoring` section."""

from typing import Annotated

from pydantic import ValidationInfo, field_validator

from . import values as v
from .section import Section

_Address = Annotated[
    str,
    v.matching(
        r"https?://[\w.-]+(:[1-5]?\d{1,4}|:6[0-4]\d{3})?(/([!-$&-~]|%[0-9A-Fa-f]{2})*)?",
        "is not an http or https address without a login. Write it like https://metrics.example.com/api/v1/write.",
    ),
]


class Monitoring(Section):
    enabled: bool = True
    """When false, no metrics are collected. `oci-slurm usage` still counts the hours."""
    interval: Annotated[v.Deadline, v.deadline_within("2s", "2m")] = 30
    """The time between two readings."""
    retention: Annotated[v.Deadline, v.deadline_within("1d", "3650d")] = 30 * 86400
    """How long metrics are kept, if they fit."""
    size: v.Gigabytes | None = None
    """The metrics' room on the data volume. By default a fiftieth of it, and at most 100GB."""
    idle_after: Annotated[v.Deadline, v.deadline_within("10s", "1d")] = 1800
    """How long a job may leave a GPU idle before the admins get an alert."""
    remote_write: _Address | None = None
    """An address that gets a copy of all metrics, by Prometheus's remote write."""
    remote_write_login: (
        Annotated[str, v.matching(r"[!-9;-~]+", "is not a login. Leave out spaces and ':'.")] | None
    ) = None
    """The login for that address. Its password is the secret remoteWritePassword."""

    @field_validator("remote_write_login")
    @classmethod
    def _login_has_an_address(cls, login: str | None, info: ValidationInfo) -> str | None:
        if login and info.data.get("remote_write", "") is None:
            raise ValueError("has no address to log in to. Set remoteWrite too, or remove it.")
        return login
