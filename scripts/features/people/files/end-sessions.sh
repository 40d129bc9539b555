#!/bin/bash
# Ends a removed user's processes on this host. It fails instead while their srun or salloc holds a job open here.
readonly name=$1
PATH=/usr/local/bin:$PATH

if pgrep --uid "$name" --exact 'srun|salloc' >/dev/null; then
    # The job may run on while the controller does not answer.
    is_batch=$(squeue --all --noheader --user="$name" --states=running,suspended,configuring,completing \
        --Format=BatchFlag:) || exit 1
    ! grep --quiet --word-regexp 0 <<<"$is_batch" || exit 1
fi
pkill -KILL --uid "$name"
exit 0
