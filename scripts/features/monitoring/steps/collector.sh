# Run the collector, which restarts by itself when newer scripts arrive.
# Inputs: INTERVAL

metrics::unit collector.service "INTERVAL=$INTERVAL"
metrics::run collector.service
