# Run Prometheus. It keeps to 70% of its file system: compaction and the jobs' summaries need the rest.
# Inputs: PROMETHEUS_VERSION RETENTION SIZE_GB prometheus.json remote-password

readonly program=/usr/local/sbin/oci-slurm-prometheus
megabytes=$(df --block-size=1M --output=size "$METRICS_DATA" | tail --lines=1)
megabytes=$((SIZE_GB == 0 || megabytes < SIZE_GB * 1024 ? megabytes : SIZE_GB * 1024))

file::put "$program" 0755 <"$ARTIFACTS/prometheus-$PROMETHEUS_VERSION"
metrics::secret password <"$SECRETS/monitoring-password"
metrics::secret remote-password <"$INPUT/remote-password"
metrics::secret prometheus.json <"$INPUT/prometheus.json"
metrics::unit prometheus.service "RETENTION=$RETENTION" "MEGABYTES=$((megabytes * 7 / 10))"
metrics::run prometheus.service "$program" "$INPUT/prometheus.json"
