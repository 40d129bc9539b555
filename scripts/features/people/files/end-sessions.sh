#!/bin/bash
# Ends a removed user's processes on this host. It fails instead while their srun or salloc holds a job open here.
readonly name=$1
PATH=/usr/local/bin:$PATH

if pgrep --uid "$name" --exact 'srun|salloc' >/dev/null; then
    # The job may run on while the controller does not answer.
    jobs=$(squeue --all --noheader --user="$name" --Format='BatchFlag: ,State:') || exit 1
    ! grep '^0 ' <<<"$jobs" | grep --quiet --invert-match PENDING || exit 1
    # Those that still wait withdraw their request, which would otherwise stay in the queue for ever.
    pkill -TERM --uid "$name" --exact 'srun|salloc'
    sleep 2
fi
pkill -KILL --uid "$name"
exit 0
