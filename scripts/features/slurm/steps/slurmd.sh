# Run slurmd. It registers the node as drained, and validation puts it in service.
# Inputs: CONFINEMENT GPUS GPU_TYPE GROUP HOST_NAME MEMORY SLURM_RELEASE UNTESTED cgroup.conf gres.conf
# Inputs: JOB_FOLDERS job_container.conf partitions.conf slurm.conf topology.conf

if [[ $CONFINEMENT == true ]]; then
    for controller in cpuset memory; do
        grep --quiet --word-regexp "$controller" /sys/fs/cgroup/cgroup.controllers ||
            step::fail "the cgroup v2 controller $controller is missing, so jobs cannot be confined." \
                "Use an image that has it, or set slurm.confinement: false."
    done
fi

# logind would delete a running job's shared memory when its user logs out of the node.
if ! cmp --silent "$FILES/logind.conf" /etc/systemd/logind.conf.d/oci-slurm.conf; then
    file::put /etc/systemd/logind.conf.d/oci-slurm.conf <"$FILES/logind.conf"
    systemctl try-restart systemd-logind
fi
file::put /etc/security/limits.d/90-oci-slurm.conf <"$FILES/limits.conf"
# After a crash slurmd would still know its last jobs. If one is requeued to this node, Slurm 24.11 then skips its
# Prolog and its namespace, and the job fails at once. So the file goes at each boot, when no job can be running.
file::put /etc/tmpfiles.d/oci-slurm-slurmd.conf <<<'r! /var/lib/slurm/slurmd/cred_state'

# Slurm starts no step of a job that has no namespace. Jobs from before each had its own get the host's, through
# a link that Slurm's clean-up leaves alone. The Prolog removes it, should the job be requeued.
if [[ -e $INPUT/job_container.conf ]]; then
    if [[ -e /etc/oci-slurm/slurmd.env ]] && ! grep --quiet '^[A-Za-z]*Type=.*/tmpfs' /etc/slurm/slurm.conf; then
        systemctl stop slurmd
        jobs=$(squeue --all --noheader --format=%A --nodelist="$HOST_NAME" || true)
        jobs+=" $(find /var/lib/slurm/slurmd -maxdepth 1 -type s -printf '%f\n' | sed -n 's/.*_\([0-9]*\)\..*/\1/p')"
        mkdir -p "$JOB_FOLDERS/.host"
        ln -sfn /proc/1/ns/mnt "$JOB_FOLDERS/.host/.ns"
        # Debian's and Ubuntu's own Slurm add the node's name to the path.
        ln -sfn . "$JOB_FOLDERS/$HOST_NAME"
        for job in $jobs; do
            ln -sfn .host "$JOB_FOLDERS/$job"
        done
    fi
    slurm::install_config job_container.conf
fi
slurm::install_config topology.conf partitions.conf slurm.conf cgroup.conf gres.conf
gres=
((GPUS == 0)) || gres=" Gres=gpu:$GPU_TYPE:$GPUS"
file::put /etc/oci-slurm/slurmd.env <<ENV
NODE='RealMemory=$MEMORY$gres Feature=$GROUP State=DRAIN Reason="$UNTESTED"'
ENV

# A node that was deleted from Slurm registers again only when slurmd starts.
scontrol show node "$HOST_NAME" >/dev/null 2>&1 || service::outdate slurmd
slurm::converge_slurmd
