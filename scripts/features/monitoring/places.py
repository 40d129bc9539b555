"""Monitoring's ports and paths. lib/metrics.sh and the unit files have the same."""

from pathlib import Path

# Below 1024, so that no user can listen in a daemon's place. layout.py has job-report's.
EXPORTER_PORT, DCGM_PORT, PROMETHEUS_PORT = 291, 292, 293

DATA = Path("/var/lib/oci-slurm-metrics")
"""On the bastion: a file system of its own, in a file on the data volume."""
SETTINGS = Path("/etc/oci-slurm-metrics")
TEXT_FILES = Path("/run/oci-slurm-metrics")
"""The node exporter serves the *.prom files here."""
GPU_JOBS = Path("/run/oci-slurm-gpu-jobs")
"""files/before-job.sh writes a file for each GPU, named by its minor number, with its latest job."""
