# Run the monitor, which restarts by itself when newer scripts arrive, and answer `job-report`.

metrics::unit monitor.service
metrics::run monitor.service
metrics::unit job-report@.service
metrics::unit job-report.socket
metrics::run job-report.socket "$FILES/job-report@.service"
