# shellcheck disable=SC2034 # The steps use these.
# Slurm.

readonly SLURM_BUILDS=/opt/slurm
# What a build links with. The development packages have the same names in every release of a system.
readonly SLURM_LIBRARIES=(libdbus-1-dev libhwloc-dev libjson-c-dev libnuma-dev libpmix-dev libreadline-dev)
# Debian's, so that a cluster can move from its packages to a build.
readonly SLURM_UID=64030

# slurm::install_daemons DAEMON...: with the client.
slurm::install_daemons() {
    if [[ -n $SLURM_BUILD ]]; then
        slurm::_install_build "$@"
    else
        slurm::_install_packages "$@"
    fi
    local folder=/usr/bin
    [[ -z $SLURM_BUILD ]] || folder=$SLURM_BUILDS/$SLURM_BUILD/bin
    sed "s|@BIN@|$folder|g" "$FILES/srun.sh" | file::put /usr/local/bin/srun 0755
    hash -r
    # Slurm refuses to start with the pyxis of another release.
    [[ ! -e /etc/slurm/plugstack.conf || ! -e $(pyxis::artifact) ]] || pyxis::install
}

# Left to itself, a daemon starts as it is installed, and holds apt up for a minute and a half.
slurm::_install_packages() {
    local daemon command
    for command in /usr/bin/.*.packaged-slurm; do
        mv -f "$command" "/usr/bin/$(basename "${command#/usr/bin/.}" .packaged-slurm)"
    done
    find /usr/local/{bin,sbin,include} -maxdepth 1 -lname "$SLURM_BUILDS/*" -delete
    for daemon; do
        ! grep --quiet --no-messages "$SLURM_BUILDS/" "/etc/systemd/system/$daemon.service" ||
            rm "/etc/systemd/system/$daemon.service"
        [[ -n $(pkg::version "$daemon") ]] || systemctl mask --runtime --quiet "$daemon"
    done
    pkg::install "$@" slurm-client libpmix-dev
    for daemon; do
        [[ ! -L /run/systemd/system/$daemon.service ]] || systemctl unmask --runtime --quiet "$daemon"
    done
}

# Each release has a folder of its own, so a running job keeps the plugins that it started with.
slurm::unpack_build() {
    local -r prefix=$SLURM_BUILDS/$SLURM_BUILD
    pkg::install "${SLURM_LIBRARIES[@]}"
    [[ ! -d $prefix ]] || return 0
    rm -rf "$prefix.new"
    mkdir -p "$prefix.new"
    tar --extract --file "$SLURM_BUILD_ARCHIVE" --directory "$prefix.new"
    sync --file-system "$prefix.new"
    mv "$prefix.new" "$prefix"
}

slurm::_install_build() {
    local -r prefix=$SLURM_BUILDS/$SLURM_BUILD
    local daemon
    slurm::unpack_build
    [[ " $* " != *" slurmdbd "* ]] || pkg::install libmariadb-dev
    if ! id slurm >/dev/null 2>&1; then
        getent group slurm >/dev/null || groupadd --gid "$SLURM_UID" slurm
        useradd --uid "$SLURM_UID" --gid slurm --no-create-home --home-dir /nonexistent --shell /sbin/nologin slurm
    fi
    install -d -o slurm -g slurm /var/log/slurm /var/lib/slurm
    mkdir -p /etc/slurm /var/lib/slurm/slurmd /usr/local/{bin,sbin,include}
    ln -sf --target-directory=/usr/local/bin "$prefix"/bin/*
    ln -sf --target-directory=/usr/local/sbin "$prefix"/sbin/*
    ln -sfn "$prefix/include/slurm" /usr/local/include/slurm
    [[ -z $(pkg::version slurm-client) ]] || slurm::_supersede_packaged_commands "$prefix"/bin/*
    for daemon; do
        file::put "/etc/systemd/system/$daemon.service" <"$prefix/units/$daemon.service"
    done
}

# A running job's shell remembers /usr/bin/srun, and that one cannot load the new release's pyxis.
slurm::_supersede_packaged_commands() {
    local name
    for name in "${@##*/}"; do
        [[ -f /usr/bin/$name && ! -L /usr/bin/$name ]] || continue
        ln -f "/usr/bin/$name" "/usr/bin/.$name.packaged-slurm"
        ln -sf "/usr/local/bin/$name" "/usr/bin/$name"
    done
}

# On a running cluster, have Slurm read the new slurm.conf before it replaces the one that works.
slurm::check_config() {
    local said scontrol=scontrol
    [[ -e /etc/slurm/partitions.conf ]] || return 0
    # The release that it is for. An older one lacks some of its settings.
    if [[ -n $SLURM_BUILD ]]; then
        slurm::unpack_build
        scontrol=$SLURM_BUILDS/$SLURM_BUILD/bin/scontrol
    fi
    said=$(SLURM_CONF=$INPUT/slurm.conf "$scontrol" show hostnames localhost 2>&1) && [[ $said != *error:* ]] ||
        step::fail "Slurm rejects slurm.settings, and keeps the config that it has: $said"
}

# Its path. Not Debian's link resolved: slurmd refuses to run under another name.
slurm::slurmd() {
    readlink /usr/local/sbin/slurmd || echo /usr/sbin/slurmd
}

slurm::install_config() {
    local name
    for name; do
        file::put "/etc/slurm/$name" <"$INPUT/$name"
    done
}

# slurm::converge DAEMON FILE...: as service::converge. A step that starts while a daemon restarts would fail, and
# its job with it, so files/srun.sh holds new steps back until the time in a shared file. If this dies, that passes.
slurm::converge() {
    local -r notice=${ARTIFACTS%/*}/slurm-restarts
    local holder
    # Ahead of time, since NFS clients remember for a minute that a file is not there.
    [[ -e $notice ]] || echo 0 >"$notice" || true
    if service::is_current "$@" || ! systemctl is-active --quiet "$1"; then
        service::converge "$@"
        return
    fi
    for _ in {1..60}; do
        # In place, so that it needs no room, and every host sees it when it next opens the file.
        printf '%(%s)T\n' -1 1<>"$notice" || true
        sleep 2
    done &
    holder=$!
    # For the steps that are on their way.
    [[ -z $(slurm::_jobs_of "$1") ]] || sleep 4
    service::converge "$@"
    kill "$holder" 2>/dev/null || true
}

slurm::_jobs_of() {
    if [[ $1 == slurmd ]]; then
        find /var/lib/slurm/slurmd -maxdepth 1 -type s
    else
        timeout 10 squeue --all --noheader --states=running --format=%i || echo unknown
    fi
}

# A restart leaves running jobs alone. partitions.conf is not listed: slurmd does not use it.
slurm::converge_slurmd() {
    local -r unit=/etc/systemd/system/slurmd.service.d/oci-slurm.conf
    local pyxis=()
    [[ ! -e $PYXIS_PLUGIN ]] || pyxis=(/etc/slurm/plugstack.conf "$PYXIS_PLUGIN")
    sed "s|@SLURMD@|$(slurm::slurmd)|" "$FILES/slurmd.conf" | file::put "$unit"
    slurm::converge slurmd /etc/slurm/{slurm,cgroup,gres}.conf /etc/oci-slurm/slurmd.env "$unit" "${pyxis[@]}"
    step::retry 120 slurm::is_registered || service::fail slurmd "did not register with the controller"
}

slurm::is_registered() {
    local record
    record=$(scontrol show node "$HOST_NAME" 2>&1) &&
        [[ $record == *SlurmdStartTime=[0-9]* && ! $record =~ State=[A-Z_+]*(NOT_RESPONDING|INVALID_REG) ]]
}

slurm::is_up() {
    scontrol ping >/dev/null 2>&1
}

# After an upgrade or a restore, slurmdbd first converts the database, which can take long.
slurm::wait_for_accounting() {
    local -r deadline=$((SECONDS + 3 * 3600))
    until sacctmgr --noheader list cluster >/dev/null 2>&1; do
        { ((SECONDS < deadline)) && (($(systemctl show --value --property=NRestarts slurmdbd) < 3)) &&
            [[ $(systemctl is-active slurmdbd) == activ* ]]; } || service::fail slurmdbd "does not answer"
        sleep 0.5
    done
}

# slurm::reconfigure NAME VALUE: have every daemon read its config again, once for each new VALUE.
slurm::reconfigure() {
    local -r applied=$STATE/$1.applied
    [[ ! -e $applied || $(<"$applied") != "$2" ]] || return 0
    rm -f "$applied"
    scontrol reconfigure
    step::retry 120 slurm::is_up || service::fail slurmctld "does not answer"
    file::put "$applied" <<<"$2"
}
