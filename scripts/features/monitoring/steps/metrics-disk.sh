# Give the metrics a file system of their own, in a file on the data volume. All of its blocks are allocated, so
# it cannot take more room later, and users cannot take its room.
# Inputs: SIZE_GB

readonly image=$OWN_FOLDER/metrics.img
unit=$(systemd-escape --path --suffix=mount "$METRICS_DATA")

# allocate PATH: SIZE_GB, or else a fiftieth of the volume. It leaves users as much room as it takes from them.
allocate() {
    local megabytes free taken=0
    read -r megabytes free < <(df --block-size=1M --output=size,avail "$OWN_FOLDER" | tail --lines=1)
    [[ ! -e $1 ]] || taken=$(($(stat -c %s "$1") / 2 ** 20))
    megabytes=$((SIZE_GB > 0 ? SIZE_GB * 1024 : megabytes > 5120000 ? 102400 : megabytes / 50))
    megabytes=$((megabytes < taken + free / 2 ? megabytes : taken + free / 2))
    megabytes=$((megabytes > 512 ? megabytes : 512))
    ((megabytes > taken && megabytes <= taken + free / 2)) && (umask 077 && fallocate --length "${megabytes}MiB" "$1")
}

if [[ ! -e $image ]]; then
    rm -f "$image.new"
    allocate "$image.new" || step::fail "the data volume is too full for metrics. Delete files, or raise storage.size."
    disk::format "$image.new" metrics
    mv "$image.new" "$image"
fi
# A unit, not a line of fstab, which a stage may be editing at this moment.
file::put "/etc/systemd/system/$unit" <"$FILES/data.mount"
systemctl daemon-reload
systemctl start "$unit" || service::fail "$unit" "cannot mount $image"

if allocate "$image"; then
    device=$(findmnt --noheadings --output SOURCE --mountpoint "$METRICS_DATA" | tail --lines=1)
    losetup --set-capacity "$device"
    disk::fill "$device" "$METRICS_DATA"
fi
chown "root:$METRICS_USER" "$METRICS_DATA"
chmod 0750 "$METRICS_DATA"
# The account can have another number on a new bastion.
mkdir -p "$METRICS_DATA/prometheus"
chown --recursive "$METRICS_USER:" "$METRICS_DATA/prometheus"
