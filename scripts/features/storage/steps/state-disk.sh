# Give Slurm's state, its database and our records a file system of their own, in a file on the data volume. All of
# the file's blocks are allocated, so users who fill the volume take none of its room.

readonly image=$OWN_FOLDER/state.img staging=/run/oci-slurm/new-state
readonly daemons=(slurmctld slurmdbd mariadb)

# Release 1 kept all of it beside these.
entries=()
for path in "$OWN_FOLDER"/*; do
    case ${path##*/} in
        artifacts | ballast | elastic-hosts | known_hosts | metrics.img* | quotas.json | scratch | secrets | software) ;;
        slurm-restarts | state | state.img*) ;;
        *) [[ -L $path ]] || entries+=("$path") ;;
    esac
done

# allocate PATH: a twentieth of the volume, and at least twice what is to be moved in. It leaves users as much
# room as it takes from them.
allocate() {
    local megabytes free held=0 taken=0
    read -r megabytes free < <(df --block-size=1M --output=size,avail "$OWN_FOLDER" | tail --lines=1)
    [[ ! -e $1 ]] || taken=$(($(stat -c %s "$1") / 2 ** 20))
    megabytes=$((megabytes / 20 <= taken + free / 2 ? megabytes / 20 : taken > 0 ? taken : free / 2))
    ((${#entries[@]} == 0)) || held=$(du --summarize --total --block-size=1M "${entries[@]}" | tail --lines=1 | cut -f1)
    megabytes=$((megabytes > 2 * held ? megabytes : 2 * held))
    megabytes=$((megabytes > 204800 && held < 102400 ? 204800 : megabytes < 1024 ? 1024 : megabytes))
    (umask 077 && fallocate --length "${megabytes}MiB" "$1") ||
        step::fail "the data volume has no room for the $megabytes MB that Slurm's state needs." \
            "Delete files in /home or /nfs/cluster, or raise storage.size."
}

# copy PATH FOLDER
copy() {
    rm -rf "${2:?}/${1##*/}"
    cp --archive "$1" "$2"
    sync --file-system "$2"
}

is_a_daemons() {
    [[ ${1##*/} == mysql || ${1##*/} == slurm ]]
}

if [[ ! -e $image ]]; then
    mount::detach "$staging"
    rm -f "$image.new"
    allocate "$image.new"
    disk::format "$image.new" slurm-state
    mkdir -p "$staging"
    mount --options loop "$image.new" "$staging"
    for path in "${entries[@]}"; do
        is_a_daemons "$path" || copy "$path" "$staging"
    done
    umount "$staging"
    mv "$image.new" "$image"
fi
# fstrim would hand the free blocks back to the volume, and before util-linux 2.38 it ignores the option.
[[ $(systemctl is-enabled fstrim.timer 2>&1) == masked ]] || systemctl mask --quiet --now fstrim.timer
mount::local "$STATE" "$image" xfs loop,noatime,_netdev,X-fstrim.notrim

# Each leaves a link, so that the daemons' present settings hold until the `controller` stage writes new ones.
if ((${#entries[@]})); then
    running=()
    for daemon in "${daemons[@]}"; do
        ! systemctl is-active --quiet "$daemon" || running+=("$daemon")
    done
    trap '((${#running[@]} == 0)) || systemctl start "${running[@]}"' EXIT
    ((${#running[@]} == 0)) || systemctl stop "${running[@]}"
    for path in "${entries[@]}"; do
        ! is_a_daemons "$path" || copy "$path" "$STATE"
        mv --no-target-directory "$path" "$OWN_FOLDER/.moved-${path##*/}"
        ln -s "state/${path##*/}" "$path"
    done
    entries=()
fi
rm -rf "$OWN_FOLDER"/.moved-*
for name in dumps validation; do
    [[ -L $OWN_FOLDER/$name ]] || ln -s "state/$name" "$OWN_FOLDER/$name"
done

# It grows with the volume, and gets back any block that it has lost. On a nearly full volume it keeps its size.
if (allocate "$image") 2>/dev/null; then
    device=$(findmnt --noheadings --output SOURCE --mountpoint "$STATE" | tail --lines=1)
    losetup --set-capacity "$device"
    disk::fill "$device" "$STATE"
fi
