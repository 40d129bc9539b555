#!/bin/sh
# Written by oci-slurm. srun gives up on the controller after a minute, which would end a batch job that starts a
# step while the bastion reboots or is replaced. So within a job it first waits for the controller, up to an hour.
if [ -n "${SLURM_JOB_ID-}" ] && ! "@BIN@/scontrol" ping >/dev/null 2>&1 </dev/null; then
    echo "srun: waiting for Slurm's controller" >&2
    deadline=$(($(/bin/date +%s) + 3600))
    until "@BIN@/scontrol" ping >/dev/null 2>&1 </dev/null || [ "$(/bin/date +%s)" -gt $deadline ]; do
        /bin/sleep 5
    done
fi
# Nor does it survive a restart of a daemon that it is talking to. During one, this file has the present time.
while [ -n "${SLURM_JOB_ID-}" ] && read -r restarting 2>/dev/null </nfs/cluster/.oci-slurm/slurm-restarts; do
    age=$(($(/bin/date +%s) - restarting))
    if [ "${age#-}" -gt 6 ]; then break; fi
    /bin/sleep 1
done
# For the wrapper around enroot, which pyxis does not tell. The command begins at a word that is no option's value.
export OCI_SLURM_IMAGE="${PYXIS_CONTAINER_IMAGE-}"
oci_slurm_option=
for oci_slurm_word; do
    case $oci_slurm_option:$oci_slurm_word in
        --container-im*:*) OCI_SLURM_IMAGE=$oci_slurm_word && break ;;
        :[!-]*) break ;;
    esac
    case $oci_slurm_word in
        --container-im*=*) OCI_SLURM_IMAGE=${oci_slurm_word#*=} && break ;;
        --*=* | [!-]*) oci_slurm_option= ;;
        *) oci_slurm_option=$oci_slurm_word ;;
    esac
done
[ -n "$OCI_SLURM_IMAGE" ] || unset OCI_SLURM_IMAGE
exec "@BIN@/srun" "$@"
