#!/bin/sh
# Slurm's Prolog. The checks end by themselves after half a minute; this limit is for when Python cannot.
# features/slurm/steps/slurmd.sh makes such a link for a job that ran before jobs had namespaces.
[ ! -L "/mnt/localdisk/jobs/$SLURM_JOB_ID" ] || /bin/rm "/mnt/localdisk/jobs/$SLURM_JOB_ID"
! /bin/grep --quiet '^# Elastic nodes' /etc/hosts || /usr/bin/env -i PATH=/usr/bin:/bin timeout --signal=KILL 20 \
    bash /opt/oci-slurm/current/scripts/features/access/files/elastic-hosts.sh
# For the GPUs' metrics. A requeued job may have had other GPUs here. Nothing in this can fail the job.
(
    umask 077 && /bin/mkdir -p /run/oci-slurm-gpu-jobs && cd /run/oci-slurm-gpu-jobs && exec 9<. || exit
    /usr/bin/flock --wait 5 9
    for gpu in *; do
        ! read -r job <"$gpu" || [ "$job" != "$SLURM_JOB_ID" ] || true >"$gpu"
    done
    IFS=,
    for gpu in $SLURM_JOB_GPUS; do
        echo "$SLURM_JOB_ID" >"$gpu"
    done
) 2>/dev/null
# The job's variables, such as CUDA_VISIBLE_DEVICES, must not narrow what is checked.
exec /usr/bin/env -i /usr/bin/timeout --signal=KILL 150 /usr/local/sbin/oci-slurm-host health --before-job
