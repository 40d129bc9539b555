# Stop collecting. The stored metrics stay.

for name in prometheus dcgm-exporter collector node-exporter; do
    [[ ! -e /etc/systemd/system/oci-slurm-$name.service ]] || systemctl disable --quiet --now "oci-slurm-$name"
done
