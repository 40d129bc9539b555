# Run the node exporter, from a copy on this host's own disk.
# Inputs: LISTEN_ON NODE_EXPORTER_VERSION

readonly program=/usr/local/sbin/oci-slurm-node-exporter

file::put "$program" 0755 <"$ARTIFACTS/node_exporter-$NODE_EXPORTER_VERSION"
metrics::unit node-exporter.service "LISTEN_ON=$LISTEN_ON"
metrics::run node-exporter.service "$program"
step::report exporter running
