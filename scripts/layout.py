"""Where things live on the hosts. engine/shell/lib.sh has the same paths for bash."""

from pathlib import Path

HOST_COMMAND = "/usr/local/sbin/oci-slurm-host"
HEALTH_CHECK = "/opt/oci-slurm/current/scripts/files/health-check.sh"
BEFORE_JOB = "/opt/oci-slurm/current/scripts/files/before-job.sh"
MAIL_PROGRAM = "/opt/oci-slurm/current/scripts/files/mail.sh"
LOGS = "/var/log/oci-slurm"
LOCAL_STATE = "/var/lib/oci-slurm"
RUN = "/run/oci-slurm"
RESULT_MARK = "result: "
"""Starts the last line of a stage's or a job's output. JSON follows."""

VOLUME = "/export/cluster"
OWN_FOLDER = f"{VOLUME}/.oci-slurm"
"""On the data volume: everything that a new bastion needs to carry on."""
STATE = f"{OWN_FOLDER}/state"
"""A file system of its own, which no user can fill. Only the bastion sees it."""
SECRETS = f"{OWN_FOLDER}/secrets"
VALIDATION_RUNS = Path(STATE, "validation")
ARTIFACTS = "/nfs/cluster/.oci-slurm/artifacts"
"""What the bastion downloads or builds once, as every host sees it."""
IMAGE_COPIES = "/mnt/localdisk/enroot/images"
"""A node's own copy of an image, from when it arrives until it is unpacked."""
JOB_FOLDERS = "/mnt/localdisk/jobs"
"""Each running job's /tmp."""

WATCHER_PORT = 290
"""Only root can listen there, and NFS clients do not pick a port so low."""
JOB_REPORT_PORT = 294
SPARES = "oci-slurm-spares"
"""The reservation of the spare nodes."""
KEPT = "oci-slurm-requeue"
"""The reservation of the nodes that are kept for requeued jobs."""

BILLING_PER_GPU = 1000
"""Slurm's billing is a whole number, and one CPU of a GPU node has to count for something."""
AUTOMATION_USER = "oci-slurm"
OWN_ACCOUNT = "oci-slurm"
"""The Slurm account that validation runs under."""
