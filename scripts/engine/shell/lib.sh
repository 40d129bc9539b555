# shellcheck disable=SC2034 # The steps use these.
# What every step can use. A step runs as root, may run again at any time, and changes only what differs.
# engine/steps.py gives it the variables and the files in $INPUT that its "Inputs" lines name.

set -euo pipefail
shopt -s nullglob

readonly SCRIPTS=${BASH_SOURCE[0]%/*}/../..
readonly ENGINE_FILES=$SCRIPTS/engine/files
readonly LOCAL_STATE=/var/lib/oci-slurm
readonly OWN_FOLDER=/export/cluster/.oci-slurm
readonly STATE=$OWN_FOLDER/state
readonly SECRETS=$OWN_FOLDER/secrets
readonly ARTIFACTS=/nfs/cluster/.oci-slurm/artifacts
readonly AUTOMATION_USER=oci-slurm
readonly ADMINS_GROUP=oci-slurm-admins

# feature::load NAME: its libraries, and its own files as $FILES.
feature::load() {
    local library
    readonly FILES=$SCRIPTS/features/$1/files
    for library in "$SCRIPTS/features/$1"/lib/*.sh; do
        # shellcheck source=/dev/null
        source "$library"
    done
}

# host::is ROLE
host::is() {
    lines::have "$ROLES" "$1"
}

# lines::have LINES LINE
lines::have() {
    [[ $'\n'$1$'\n' == *$'\n'"$2"$'\n'* ]]
}

step::fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# step::report KEY VALUE: tell the bastion something about this host.
step::report() {
    printf '%s=%s\n' "$1" "$2" >>"$FACTS"
}

# step::retry SECONDS COMMAND...: until it succeeds or the time is up.
step::retry() {
    local -r deadline=$((SECONDS + $1))
    local tenths=1
    shift
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep "0.$tenths"
        ((tenths == 5)) || tenths=$((tenths + 1))
    done
}

# file::put PATH [MODE [OWNER]]: replace PATH with standard input, in one move.
file::put() {
    local -r path=$1 mode=${2:-0644} owner=${3:-root}
    local draft
    [[ -d ${path%/*} ]] || mkdir -p "${path%/*}"
    # Hidden and without a suffix, so that no include pattern can match it.
    draft=$(mktemp "${path%/*}/.oci-slurm-XXXXXX")
    cat >"$draft"
    chown "$owner:" "$draft"
    chmod "$mode" "$draft"
    if [[ ! -L $path ]] && cmp -s "$draft" "$path" && [[ $(stat -c %a:%u "$path") == $(stat -c %a:%u "$draft") ]]; then
        rm "$draft"
    else
        sync "$draft"
        mv -f "$draft" "$path"
    fi
}

# file::block PATH NAME [first]: make standard input the lines between a BEGIN and an END comment, at the end of the
# file or first in it. The rest of the file and its mode stay.
file::block() {
    local -r path=$1 begin="# BEGIN oci-slurm $2" end="# END oci-slurm $2"
    local rest block
    rest=$(sed "/^$begin\$/,/^$end\$/d" "$path")
    block=$(printf '%s\n' "$begin" && cat && printf '%s\n' "$end")
    if [[ ${3:-} == first ]]; then set -- "$block" "$rest"; else set -- "$rest" "$block"; fi
    printf '%s\n' "$@" | file::put "$path" "$(stat -L -c %a "$path")"
}

# file::download URL PATH: once. "{arch}" in either stands for this host's architecture.
file::download() {
    local arch
    arch=$(pkg::architecture)
    local -r url=${1//\{arch\}/$arch} path=${2//\{arch\}/$arch}
    [[ ! -s $path ]] || return 0
    mkdir -p "${path%/*}"
    if ! curl --fail --silent --show-error --location --retry 3 --connect-timeout 30 --output "$path.part" "$url"; then
        printf 'error: cannot download %s. If the bastion cannot reach it, set mirror.\n' "$url" >&2
        return 1
    fi
    mv "$path.part" "$path"
}

# service::is_current UNIT FILE...: it runs, and started with these files as they are now.
service::is_current() {
    local -r stamp=$LOCAL_STATE/started/$1
    systemctl is-active --quiet "$1" && [[ -e $stamp && $(<"$stamp") == "$(cat /dev/null "${@:2}" | sha256sum)" ]]
}

# service::outdate UNIT: have the next service::converge restart it.
service::outdate() {
    rm -f "$LOCAL_STATE/started/$1"
}

# service::converge UNIT FILE...: have it running, restarted only if the files differ from those it started with.
service::converge() {
    local -r unit=$1 stamp=$LOCAL_STATE/started/$1
    local now
    now=$(cat /dev/null "${@:2}" | sha256sum)
    ! service::is_current "$@" || return 0
    service::outdate "$unit"
    systemctl daemon-reload
    systemctl is-enabled --quiet "$unit" || systemctl enable --quiet "$unit"
    systemctl reset-failed "$unit" 2>/dev/null || true
    # The unit tries again by itself: Slurm 23.11 can lose a race with systemd for its cgroup.
    systemctl restart "$unit" || step::retry 45 systemctl is-active --quiet "$unit" ||
        service::fail "$unit" "did not start"
    file::put "$stamp" <<<"$now"
}

# service::fail UNIT WHAT: fail, with the end of the unit's journal.
service::fail() {
    journalctl --no-pager --output=cat --lines=10 --unit="$1" >&2
    step::fail "$1 $2"
}

# service::drop_in UNIT: install the feature's files/UNIT.conf for it.
service::drop_in() {
    file::put "/etc/systemd/system/$1.service.d/oci-slurm.conf" <"$FILES/$1.conf"
}

# sshd::converge: have sshd read its settings, if they differ from those it last read.
sshd::converge() {
    local -r stamp=$LOCAL_STATE/started/sshd
    local now
    now=$(cat /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf | sha256sum)
    [[ ! -e $stamp || $(<"$stamp") != "$now" ]] || return 0
    systemctl try-reload-or-restart "$SSH_UNIT"
    file::put "$stamp" <<<"$now"
}

# timer::every CALENDAR COMMAND: run `oci-slurm-host COMMAND` at those times.
timer::every() {
    local -r timer=oci-slurm@$2.timer
    file::put /etc/systemd/system/oci-slurm@.service <"$ENGINE_FILES/timed.service"
    sed "s|@CALENDAR@|$1|" "$ENGINE_FILES/timed.timer" | file::put "/etc/systemd/system/$timer"
    service::converge "$timer" "/etc/systemd/system/$timer" "$ENGINE_FILES/timed.service"
}

# holds::filter: of the lines "PACKAGE ..." on standard input, those whose package no update may move.
holds::filter() {
    local patterns line pattern
    patterns=$(cat "$ENGINE_FILES/holds" "$ENGINE_FILES/$OS_FAMILY/holds" "$LOCAL_STATE"/holds.d/* | sed '/^#/d; /^$/d')
    mapfile -t patterns <<<"$patterns"
    while read -r line; do
        for pattern in "${patterns[@]}"; do
            # shellcheck disable=SC2053 # It is meant as a pattern.
            [[ ${line%% *} != $pattern ]] || { printf '%s\n' "$line" && break; }
        done
    done
}

# firewall::require_none WHAT: on a host that lacks WHAT, the family's way to make a rule last.
firewall::require_none() {
    local rules
    rules=$(iptables --list-rules INPUT)
    [[ $rules != *DROP* && $rules != *REJECT* ]] ||
        step::fail "this host has a firewall, but no $1 to make a rule last in. Use one of Oracle's images."
}

# Each family's file has the same variables, and the same pkg:: and os:: functions.
# shellcheck source=/dev/null
OS_RELEASE=$(source /etc/os-release && printf '%s-%s' "$ID" "${VERSION_ID:-}")
readonly OS_RELEASE
# shellcheck source=debian.sh
case $OS_RELEASE in
    debian-* | ubuntu-*) source "$SCRIPTS/engine/shell/debian.sh" ;;
    ol-*) source "$SCRIPTS/engine/shell/oracle.sh" ;;
    *) step::fail "this host runs $OS_RELEASE, which is not supported. Use an Ubuntu or Oracle Linux image." ;;
esac
# shellcheck source=disk.sh
source "$SCRIPTS/engine/shell/disk.sh"
