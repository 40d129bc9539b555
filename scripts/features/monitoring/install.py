"""Installs Prometheus on the bastion and the exporters on each host, or turns them off.

This is outside the nodes' set-up and takes none of its locks, so a failure here holds no node and stops no
`up`. The monitor starts it for whatever is out of date, and again later for whatever has failed.
"""

from __future__ import annotations

import contextlib
import ctypes
import ctypes.util
import json
import secrets
import socket
import string
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from ...contract import stages
from ...contract.encoding import decode, digest, dumps
from ...contract.output import read_result
from ...contract.payloads import Monitoring
from ...engine import job, kept, ssh, steps
from ...engine.common import write_file
from ...engine.records import NodeRecord, Records
from ...layout import HOST_COMMAND, LOCAL_STATE
from ...notify import settings as notify
from .places import DCGM_PORT, EXPORTER_PORT, SETTINGS
from .prometheus import LOGIN, PASSWORD

_JOB = "monitoring"
_HOSTS_AT_ONCE = 64
_HOST_SECONDS = 600


@dataclass(frozen=True)
class Installed:
    stamp: str = ""
    failure: str = ""
    has_exporter: bool = False
    has_dcgm: bool = False
    failing_since: float = 0


@dataclass
class Installs:
    """On the bastion's own disk: a new bastion looks at each host again."""

    hosts: dict[str, Installed] = field(default_factory=dict)
    """By identity. The bastion has a file of its own, and the key "" in it."""

    @classmethod
    def load(cls, which: str) -> Installs:
        with contextlib.suppress(FileNotFoundError):
            return decode(cls, json.loads(file_of(which).read_text()))
        return cls()


def file_of(which: str) -> Path:
    return Path(LOCAL_STATE, f"monitoring-{which}.json")


def on_bastion() -> Installed:
    return Installs.load("bastion").hosts.get("", Installed())


def make_password() -> None:
    """With its bcrypt hash, which is all that a host gets. Python has no bcrypt, and the C library has."""
    if PASSWORD.exists():
        return
    password, crypt = secrets.token_hex(24), ctypes.CDLL(ctypes.util.find_library("crypt")).crypt
    crypt.restype = ctypes.c_char_p
    salt = "".join(secrets.choice(string.ascii_letters) for _ in range(21))
    # The least cost: the password is random, and a wrong guess must not cost a host much.
    hashed = crypt(password.encode(), f"$2b$04${salt}.".encode()).decode()
    write_file(PASSWORD.with_suffix(".json"), dumps({"basic_auth_users": {LOGIN: hashed}}), 0o600)
    write_file(PASSWORD, f"{password}\n", 0o600)


def prometheus_config(settings: Monitoring, has_remote_password: bool, folder: Path = SETTINGS) -> str:
    """JSON, which is YAML too."""
    every = {"scrape_interval": f"{settings.interval}s", "scrape_timeout": f"{min(settings.interval, 10)}s"}
    scrape = {
        "job_name": "oci-slurm",
        "basic_auth": {"username": LOGIN, "password_file": f"{folder}/password"},
        "file_sd_configs": [{"files": [f"{folder}/targets.json"]}],
    }
    remote: dict[str, object] = {"url": settings.remote_write}
    secret = f"{folder}/remote-password"
    if settings.remote_write_login:
        remote["basic_auth"] = {"username": settings.remote_write_login, "password_file": secret}
    elif has_remote_password:
        remote["authorization"] = {"credentials_file": secret}
    config = {
        "global": every | {"external_labels": {"cluster": settings.cluster}},
        "scrape_configs": [scrape],
    }
    return dumps(config | ({"remote_write": [remote]} if settings.remote_write else {}), indent=1)


def targets(records: Records, installs: Installs) -> str:
    def target(name: str, address: str, port: int) -> object:
        kind = "dcgm" if port == DCGM_PORT else "node"
        return {"targets": [f"{address}:{port}"], "labels": {"instance": name, "job": kind}}

    listed = [target(socket.gethostname(), "127.0.0.1", EXPORTER_PORT)]
    for host in (*records.nodes.values(), *records.login_nodes.values()):
        has = installs.hosts.get(host.identity, Installed())
        ports = [EXPORTER_PORT] * has.has_exporter + [DCGM_PORT] * has.has_dcgm
        listed += [target(host.name, host.address, port) for port in ports]
    return dumps(listed)


def _job(settings: Monitoring, names: str, files: dict[str, str], **more: object) -> job.Job:
    web = {"web.json": PASSWORD.with_suffix(".json").read_text()}
    inputs = steps.inputs_from(settings, web, files, **more)
    return job.Job(_JOB, steps.prepare(names if settings.enabled else "stop-monitoring", inputs), None)


def _bastion_job(settings: Monitoring) -> job.Job:
    remote = notify.load().remote_write_password or ""
    files = {"prometheus.json": prometheus_config(settings, bool(remote)), "remote-password": remote}
    names = "fetch-monitoring metrics-user node-exporter metrics-disk prometheus"
    return _job(settings, names, files, LISTEN_ON="127.0.0.1")


def _host_job(settings: Monitoring, is_node: bool) -> job.Job:
    return _job(
        settings, "metrics-user node-exporter" + " collector dcgm-exporter" * is_node, {}, LISTEN_ON=""
    )


def _stamp(wanted: job.Job) -> str:
    return digest([steps.stamp(step) for step in wanted.steps])


def is_bastion_due(settings: Monitoring) -> bool:
    return on_bastion().stamp != _stamp(_bastion_job(settings))


def hosts_due(settings: Monitoring, records: Records, installs: Installs) -> list[tuple[NodeRecord, job.Job]]:
    """Those that are set up, and lack today's exporters. They take them from the bastion's download."""
    if settings.enabled and not on_bastion().has_exporter:
        return []
    due = []
    for hosts in (records.nodes, records.login_nodes):
        wanted = _host_job(settings, hosts is records.nodes)
        stamp = _stamp(wanted)
        due += [
            (host, wanted)
            for host in hosts.values()
            if host.has_scripts
            and not host.failed
            and installs.hosts.get(host.identity, Installed()).stamp != stamp
        ]
    return due


def _outcome(wanted: job.Job, result: job.Result, before: Installed) -> Installed:
    if result.failure:
        why = " ".join(
            [
                result.failure,
                *(f"({line.strip().removeprefix('error: ').rstrip('.')})" for line in result.tail()[-1:]),
            ]
        )
        has_exporter = before.has_exporter or "exporter" in result.facts
        return Installed("", why, has_exporter, before.has_dcgm, before.failing_since or time.time())
    return Installed(_stamp(wanted), "", "exporter" in result.facts, "dcgm" in result.facts)


def install_on_bastion() -> None:
    wanted = _bastion_job(kept.payload_of(stages.MONITORING))
    outcome = _outcome(wanted, job.run(wanted), on_bastion())
    write_file(file_of("bastion"), dumps(Installs({"": outcome})))


def install_on_hosts() -> None:
    records, installs = Records.load(), Installs.load("hosts")
    ssh.refuse_unknown_hosts()

    def install(host: NodeRecord, wanted: job.Job) -> tuple[str, Installed]:
        try:
            done = ssh.run(host, ["sudo", "-n", HOST_COMMAND, "job"], dumps(wanted), timeout=_HOST_SECONDS)
            result = (
                job.Result("no steps", done.stderr)
                if done.returncode
                else read_result(job.Result, done.stdout)
            )
        except ssh.Unreachable as error:
            result = job.Result(str(error))
        return host.identity, _outcome(wanted, result, installs.hosts.get(host.identity, Installed()))

    due = hosts_due(kept.payload_of(stages.MONITORING), records, installs)
    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
        hosts = installs.hosts | dict(pool.map(lambda pair: install(*pair), due))
    present = {host.identity for host in (*records.nodes.values(), *records.login_nodes.values())}
    write_file(file_of("hosts"), dumps(Installs({key: hosts[key] for key in hosts.keys() & present})))
