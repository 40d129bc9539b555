"""Monitoring in the deploy in memory, and its alerts. tests/lab/cluster has it on the real Prometheus."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from in_memory import gpus

from oci_slurm.scripts.contract import stages
from oci_slurm.scripts.contract.monitoring import Concern
from oci_slurm.scripts.contract.payloads import Notifications
from oci_slurm.scripts.engine import kept
from oci_slurm.scripts.engine.records import Records
from oci_slurm.scripts.features.monitoring import concerns, install, look
from oci_slurm.scripts.features.monitoring.prometheus import NoMetrics
from oci_slurm.scripts.notify import alerts, send


@pytest.mark.parametrize("step", ["monitor", "fetch-monitoring", "metrics-disk", "prometheus"])
def test_a_failure_of_monitoring_is_a_warning_and_nodes_still_come(cluster, capsys, step):
    cluster.failing = {("bastion", step)}
    assert cluster.up(monitoring={"interval": "10s"}, **gpus(5)) == ""
    assert (len(cluster.hosts), cluster.drains()) == (5, {})
    assert "warning: going on without m" in capsys.readouterr().out


def test_each_node_that_is_set_up_gets_the_exporters_once_and_is_then_a_target(cluster):
    def due(settings):
        return {host.name: work for host, work in install.hosts_due(settings, records, installs)}

    cluster.facts["bastion"] = {"exporter": "running"}
    install.install_on_bastion()
    settings, records, installs = kept.payload_of(stages.MONITORING), Records.load(), install.Installs()
    records.nodes["gpu-3"].failed["storage"] = "no disk"
    work = due(settings)
    assert list(work) == ["gpu-0", "gpu-1", "gpu-2"]
    assert install.PASSWORD.read_text().strip() not in str(work)
    installs.hosts[records.nodes["gpu-0"].identity] = install.Installed(
        install._stamp(work["gpu-0"]), "", True
    )
    assert list(due(settings)) == list(due(replace(settings, retention=86400))) == ["gpu-1", "gpu-2"]
    assert [step.name for step in due(replace(settings, enabled=False))["gpu-0"].steps] == ["stop-monitoring"]
    assert [each["labels"]["instance"] for each in json.loads(install.targets(records, installs))[1:]] == [
        "gpu-0"
    ]


def test_a_concern_that_comes_and_goes_is_sent_once(cluster, monkeypatch, tmp_path):
    def find(*_):
        if script[minute] is None:
            raise NoMetrics("Prometheus does not answer")
        return script[minute]

    posted, hot = [], [Concern("hot gpu-0", "It is hot.", "Replace it.", "a-job-is-slow")]
    clock = SimpleNamespace(time=lambda: seen.now, monotonic=lambda: 0)
    for owner, name, value in (
        (concerns, "find", find),
        (concerns, "time", clock),
        (concerns, "_FILE", tmp_path / "concerns.json"),
        (alerts, "_TOLD", tmp_path / "told.json"),
        (alerts, "_DISKS", ()),
        (send, "post", lambda _, text: posted.append((minute, text))),
    ):
        monkeypatch.setattr(owner, name, value)
    seen = look.Look(kept.payload_of(stages.MONITORING), 0, Records.load(), None)
    script = {1: hot, 2: [], 3: hot, 4: None, 5: hot, 6: None, 20: None, 400: [], 401: hot}
    for minute in script:
        seen.now = 60 * minute
        concerns.update(seen, None)
        alerts.check(Notifications("dev", webhook="unused"))
    assert [minute for minute, _ in posted] == [1, 20, 401]
    assert posted[0][1] == "[dev] It is hot. Replace it. (docs/runbook.md#a-job-is-slow)"
    assert "No metrics are being stored" in posted[1][1]
