"""The stack file's `monitoring` section."""

from typing import Annotated

from pydantic import Field

from . import values as v
from .section import Section

_Address = Annotated[
    str,
    v.matching(
        r"https?://[\w.-]+(:\d{1,5})?(/[!-~]*)?",
        "is not an http or https address without a login. Write it like https://metrics.example.com/api/v1/write.",
    ),
]


class Monitoring(Section):
    enabled: bool = True
    """When false, no metrics are collected. `oci-slurm usage` still counts the hours."""
    interval: Annotated[v.Deadline, Field(ge=2, le=120)] = 30
    """The time between two readings."""
    retention: Annotated[v.Deadline, Field(ge=86400)] = 30 * 86400
    """How long metrics are kept, if they fit."""
    size: v.Gigabytes | None = None
    """The metrics' room on the data volume. By default a fiftieth of it, and at most 100GB."""
    idle_after: Annotated[v.Deadline, Field(ge=10, le=86400)] = 1800
    """How long a job may leave a GPU idle before the admins get an alert."""
    remote_write: _Address | None = None
    """An address that gets a copy of all metrics, by Prometheus's remote write."""
    remote_write_login: (
        Annotated[str, v.matching(r"[!-9;-~]+", "is not a login. Leave out spaces and ':'.")] | None
    ) = None
    """The login for that address. Its password is the secret remoteWritePassword."""
