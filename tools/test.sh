#!/usr/bin/env bash
# test.sh MARKERS: runs those tests in two halves side by side, since a lab spends much of its time waiting.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

readonly wanted=$1
log=$(mktemp)
trap 'rm -f "$log"' EXIT

# A background job would otherwise ignore Ctrl-C, and so would the commands that the tests interrupt.
env --default-signal=INT .venv/bin/pytest -m "$wanted" --ignore=tests/lab/cluster --durations=10 >"$log" 2>&1 &
others=$!
.venv/bin/pytest -m "$wanted" -v --durations=10 tests/lab/cluster
cluster_status=$?
wait "$others"
others_status=$?
cat "$log"
exit $((cluster_status || others_status))
