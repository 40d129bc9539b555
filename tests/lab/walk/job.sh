#!/bin/bash
# One of the walk's jobs. It appends to a file in each shared folder, and fails if a line or an older file goes missing.
ledger=/nfs/cluster/walk
echo "$SLURM_JOB_ID ${SLURM_RESTART_COUNT:-0} $SLURMD_NODENAME" >>$ledger/started
folders=("$HOME" /nfs/cluster)
if mountpoint -q /nfs/scratch || [[ ! -e $ledger/scratch-may-be-off ]]; then folders+=(/nfs/scratch); fi
file=job-$SLURM_JOB_ID.$$

fail() {
    [[ -e $ledger/disk-may-be-full ]] && return
    echo "job $SLURM_JOB_ID on $SLURMD_NODENAME: $1" >>$ledger/broken
    exit 1
}

step() {
    local said
    said=$(srun true 2>&1) || grep -qsx "$SLURM_JOB_ID" $ledger/without-slurmd || fail "srun failed at $(date +%T): $said"
}

# slurmd writes a job to its disk when a step starts, and so still knows of it after a crash.
step
for ((line = 1; line <= $1; line++)); do
    for folder in "${folders[@]}"; do
        echo "$line" >>"$folder/$file" || fail "cannot write to $folder"
    done
    sleep 1
done
# A new step needs the controller, at the address and with the plugins that this job started with.
step
for folder in "${folders[@]}"; do
    [[ $(<"$folder/$file") == "$(seq "$1")" ]] || fail "lines are missing in $folder"
    [[ -e $folder/heirloom ]] || fail "$folder/heirloom is missing"
    rm "$folder/$file"
done
until echo "$SLURM_JOB_ID" >>$ledger/done; do sleep 1; done
