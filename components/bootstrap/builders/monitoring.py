"""Monitoring's settings, and what it needs to know of each group."""

from ...config.prices import usd_per_gpu_hour
from ...config.releases import MONITORING
from ...scripts.contract import stages
from ...scripts.contract.payloads import Download, Monitoring, PricedGroup
from ..deployment import Deployment, builds


@builds(stages.MONITORING)
def monitoring(deployment: Deployment) -> Monitoring:
    config, own = deployment.config, deployment.config.monitoring
    downloads = {
        name: Download(release.version, release.file, release.source(config.mirror))
        for name, release in MONITORING.items()
    }
    return Monitoring(
        cluster=deployment.cluster_name,
        enabled=own.enabled,
        interval=own.interval,
        retention=own.retention,
        size_gb=own.size or 0,
        idle_after=own.idle_after,
        remote_write=own.remote_write or "",
        remote_write_login=own.remote_write_login or "",
        prometheus=downloads["prometheus"],
        node_exporter=downloads["node_exporter"],
        groups={
            name: PricedGroup(group.hardware.gpus, usd_per_gpu_hour(group))
            for name, group in config.node_groups.items()
        },
    )
