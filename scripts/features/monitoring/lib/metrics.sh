# shellcheck disable=SC2034 # The steps use these.
# places.py has the same paths.

readonly METRICS_USER=oci-slurm-metrics
readonly METRICS_DATA=/var/lib/oci-slurm-metrics
readonly METRICS_SETTINGS=/etc/oci-slurm-metrics

# metrics::unit NAME [KEY=VALUE...]: install files/NAME as oci-slurm-NAME, with each @KEY@ filled in.
metrics::unit() {
    local text pair
    text=$(<"$FILES/$1")
    for pair in "${@:2}"; do
        text=${text//"@${pair%%=*}@"/"${pair#*=}"}
    done
    file::put "/etc/systemd/system/oci-slurm-$1" <<<"$text"
}

# metrics::run NAME FILE...: have that unit running, with its present unit file and these files.
metrics::run() {
    service::converge "oci-slurm-$1" "/etc/systemd/system/oci-slurm-$1" "${@:2}"
}

# metrics::secret NAME: make standard input a file that only root and the daemons can read.
metrics::secret() {
    file::put "$METRICS_SETTINGS/$1" 0400 "$METRICS_USER"
}
