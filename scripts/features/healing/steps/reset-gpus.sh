# Reset every GPU of an empty node. If that fails the faults stay, and the healer has the node rebooted.

stopped=()
finish() {
    echo >>/run/oci-slurm-resets
    ((${#stopped[@]} == 0)) || systemctl start "${stopped[@]}"
}
trap finish EXIT

# Each of these keeps the GPUs open. slurmd runs the health checks again as it starts.
for service in slurmd oci-slurm-collector oci-slurm-dcgm-exporter nvidia-dcgm nvidia-fabricmanager nvidia-persistenced; do
    if systemctl is-active --quiet "$service"; then
        stopped+=("$service")
        systemctl stop "$service"
    fi
done
timeout --kill-after=10 300 nvidia-smi --gpu-reset
# The journal still has the messages.
dmesg --clear
rm -f /run/oci-slurm-xids /run/oci-slurm-faults
