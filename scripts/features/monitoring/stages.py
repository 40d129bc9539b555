"""Starts the monitor, and has Prometheus installed. Whatever goes wrong here is only a warning."""

from __future__ import annotations

import subprocess

from ...contract import stages
from ...contract.payloads import Monitoring, Nothing
from ...engine import bastion, kept
from ...engine.common import StageFailed, say
from ...engine.run import runs
from . import install

_WAIT_SECONDS = 60


@runs(stages.MONITORING)
def monitoring(payload: Monitoring) -> Nothing:
    try:
        # Now, since the monitor and the installs read it.
        kept.keep(stages.MONITORING, payload)
        bastion.run_steps("monitor", "monitor")
        # After the monitor, which counts the hours without it.
        install.make_password()
        if install.is_bastion_due(payload):
            subprocess.run(
                ["systemctl", "start", "oci-slurm@install-prometheus"], timeout=_WAIT_SECONDS, check=True
            )
        if failure := install.on_bastion().failure:
            say(f"warning: going on without metrics: {failure}. The bastion tries again every ten minutes.")
    except subprocess.TimeoutExpired:
        say("monitoring: Prometheus is still being installed, and the deploy goes on meanwhile")
    except (OSError, StageFailed, subprocess.CalledProcessError) as error:
        say(f"warning: going on without monitoring, which failed: {error}")
    return Nothing()
