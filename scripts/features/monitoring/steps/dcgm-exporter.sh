# On an image with DCGM, run its exporter for the metrics that nvidia-smi lacks. A host without it loses only those.
# Inputs: INTERVAL

if ! command -v dcgm-exporter >/dev/null && command -v nv-hostengine >/dev/null; then
    # The package's own unit would answer every user. DCGM is held, so this cannot bring another version of it.
    systemctl mask --quiet nvidia-dcgm-exporter
    (pkg::install datacenter-gpu-manager-exporter) || echo "warning: DCGM's exporter cannot be installed here"
fi
if [[ -e /dev/nvidiactl ]] && program=$(command -v dcgm-exporter); then
    file::put "$METRICS_SETTINGS/dcgm-counters.csv" <"$FILES/dcgm-counters.csv"
    metrics::unit dcgm-exporter.service "PROGRAM=$program" "INTERVAL=$INTERVAL"
    metrics::run dcgm-exporter.service "$FILES/dcgm-counters.csv"
    # One that does not suit this DCGM or this driver ends at once.
    if step::retry 30 curl --silent --output /dev/null --noproxy '*' http://127.0.0.1:292/metrics; then
        step::report dcgm running
    else
        systemctl disable --quiet --now oci-slurm-dcgm-exporter
        echo "warning: DCGM's exporter does not run here. See: journalctl -u oci-slurm-dcgm-exporter"
    fi
fi
