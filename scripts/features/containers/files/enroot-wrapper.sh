#!/bin/bash -p
# Written by oci-slurm. It comes before /usr/bin/enroot on the PATH, also for pyxis, and takes the same arguments.
# enroot writes in place and with no lock. Through this, a container or an image appears whole or not at all, and
# jobs that want the same one take turns. `enroot tidy` removes what killed commands have left. A container that the
# stack file offers to everyone is listed as if the user had it, and unpacked when they first start it. pyxis ignores
# --container-image once a name exists, so a job that asks for another image than the name's own is refused.
set -euo pipefail
shopt -s nullglob

readonly real=/usr/bin/enroot work=/mnt/localdisk/enroot
readonly data=${ENROOT_DATA_PATH:-$work/data/$EUID} temp=${ENROOT_TEMP_PATH:-$work/tmp} turns=$work/runtime/$EUID
readonly by_pyxis=${PYXIS_VERSION:+true} action=${1-}
# The wrapper around srun passes on its --container-image, and Slurm passes on that of sbatch and salloc.
readonly asked=${by_pyxis:+${OCI_SLURM_IMAGE:-${SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_image-}}}
readonly origins=.oci-slurm-made-from
# In a container from the stack file, this names the file that it was unpacked from.
readonly stamp=.oci-slurm-image
# Not $HOSTNAME, which a job can inherit from the login host.
read -r host </proc/sys/kernel/hostname

fail() {
    printf '[ERROR] %s\n' "$1" >&2
    exit 1
}

# discard WORKSPACE: with the draft of an image that it links to.
discard() {
    [[ ! -L $1/draft ]] || rm -rf --one-file-system "$(readlink "$1/draft")"
    rm -rf --one-file-system "$1" 2>/dev/null || { chmod -fR u+rwX "$1" && rm -rf --one-file-system "$1"; }
}

# A workspace is locked before anything is put in it, and for as long as its command lives.
tidy() {
    local path
    for path in {"$data","$temp"}/".unfinished-$host-"*; do
        [[ -O $path && ! -L $path && -n $(ls -A "$path" 2>/dev/null) ]] || continue
        # shellcheck disable=SC2094 # It is opened only to be locked.
        { flock --nonblock 9 && discard "$path"; } 2>/dev/null 9<"$path" || true
    done
}

# open_workspace PARENT
open_workspace() {
    local held
    tidy
    (umask 077 && mkdir -p "$1")
    workspace=$(mktemp --directory "$(realpath "$1")/.unfinished-$host-XXXXXX")
    trap 'discard "$workspace"' EXIT
    exec {held}<"$workspace"
    flock "$held"
}

# take_turn WHAT: wait for this user's other commands that work on it. $turn is a file in which to leave them a note.
take_turn() {
    local held
    (umask 077 && mkdir -p "$turns")
    turn=$turns/turn-$(sha256sum <<<"$1" | cut -c1-32)
    exec {held}>>"$turn"
    flock "$held"
}

# identity IMAGE: the same for every spelling of a registry's image, and for every copy of a file. A file starts
# with its date and size, and ends with its tables. Empty for a file that is gone.
identity() {
    local name=${1#docker://}
    if [[ $1 == [./]* ]]; then
        [[ ! -r $1 ]] || { head --bytes=96 "$1" && tail --bytes=64K "$1"; } | sha256sum
    else
        [[ $name != +([^/#@])@*[/#]* ]] || name=${name#*@}
        name=${name/\#//}
        [[ $name != ?(registry-1.|index.)docker.io/* ]] || name=${name#*/}
        name=${name#library/}
        printf '%s\n' "${name%:latest}"
    fi
}

# is_provided NAME: the stack file gives this user a container of that name.
is_provided() {
    grep -qsxF -e "$(id --name --user) ${1#pyxis_}" -e "* ${1#pyxis_}" "$work/provided"
}

# has_asked_image NAME: also true if nothing says which image it has.
has_asked_image() {
    local wanted file
    wanted=$(identity "$asked")
    if [[ -f $data/$1/$stamp ]]; then
        file=$(basename "$(<"$data/$1/$stamp")")
        [[ $asked == */"$file" || ! -f $work/sources/$file || $wanted == "$(identity "$(<"$work/sources/$file")")" ]]
    else
        [[ -z $wanted || ! -f $data/$1/$origins ]] || grep -qxF -- "$wanted" "$data/$1/$origins"
    fi
}

require_right_image() {
    local -r name=${1#pyxis_}
    if [[ $asked ]] && has_asked_image "$1"; then
        return
    elif ! is_provided "$1"; then
        [[ -z $asked ]] || fail "On $host, the container $name was made from another image than $asked. Give \
--container-name a new name, or leave out --container-image to use the old container, or delete that with: \
srun -t5 -w $host enroot remove -f $1"
    elif [[ ! -f $data/$1/$stamp ]]; then
        # That name gives the admin's image on other nodes, so one job could run both.
        fail "On $host you made a container $name, and your admin provides one of that name. Give yours the name \
my-$name with: srun -t5 -w $host mv -T $data/$1 $data/pyxis_my-$name"
    elif [[ $asked ]]; then
        fail "The container $name is your admin's, and was not made from $asked. Give --container-name another name, \
or leave out --container-image to use the admin's."
    fi
}

unpack() {
    local name=${target:-$(basename -- "${1%.sqsh}")}
    [[ $name != */* && $name != @(|.|..) ]] || fail "Invalid argument: $name"
    if [[ $by_pyxis && $name == "pyxis_${SLURM_JOB_ID-}".* ]]; then
        # A step's own container. If it exists, the node crashed under an earlier run of this job.
        force=true
    else
        take_turn "$data/$name"
    fi
    if [[ -e $data/$name && ! $force ]]; then
        # pyxis saw no such container when it looked, so another job has just made it.
        [[ $by_pyxis ]] || fail "File already exists: $data/$name"
        return
    fi
    open_workspace "$data"
    ENROOT_DATA_PATH=$workspace/new "$real" create "${options[@]}" --name "$name" -- "$@"
    # An image that was exported from a container has that one's record.
    [[ ! -w $workspace/new/$name ]] || rm -f "$workspace/new/$name"/{"$origins","$stamp"}
    [[ -z $asked || ! -w $workspace/new/$name ]] || identity "$asked" >"$workspace/new/$name/$origins"
    [[ ! $force || ! -e $data/$name ]] || mv --no-target-directory "$data/$name" "$workspace/old"
    # A deploy may have preloaded this name meanwhile.
    mv --no-target-directory "$workspace/new/$name" "$data/$name" || [[ $by_pyxis && -d $data/$name ]]
}

# pack COMMAND...: have it write the image beside $target, or in this folder if enroot is to choose the name.
pack() {
    local folder=$PWD draft image
    [[ -z $target ]] || folder=$(dirname "$target")
    open_workspace "$temp"
    draft=$folder/unfinished-image-$host-${workspace##*-}
    ln -s "$draft" "$workspace/draft"
    mkdir "$draft"
    # So that enroot sees at once that the name of its choice is taken.
    [[ $target ]] || for image in "$folder"/*.sqsh; do ln -s "$image" "$draft"; done
    (cd "$draft" && ENROOT_TEMP_PATH=$workspace exec "$@")
    find "$draft" -type f -exec mv --force --target-directory="$folder" {} +
}

# Makes $target absolute, and refuses one that exists.
settle_target() {
    target=$(realpath -- "$target")
    [[ ! -e $target || ($force && -f $target) ]] || fail "File already exists: $target"
    options+=(--output "./${target##*/}")
}

import_image() {
    local -r began=$(date +%s)
    local other
    [[ -z $target ]] || settle_target
    if [[ $by_pyxis ]]; then
        # Jobs that start together share one import. Each keeps its link until it has its container.
        take_turn "$1"
        other=$(<"$turn")
        if (($(stat --format=%Y "$other" 2>/dev/null || echo 0) >= began)) && ln "$other" "$target" 2>/dev/null; then
            echo "$target" >"$turn"
            return
        fi
    fi
    pack "$real" import "${options[@]}" -- "$@"
    [[ ! $by_pyxis ]] || echo "$target" >"$turn"
}

export_image() {
    local -a reader=()
    target=${target:-$1.sqsh}
    settle_target
    # Mount points stay in a container, with no permissions. In a user namespace their owner can read them anyway.
    ((EUID == 0)) || reader=(enroot-nsenter --user)
    pack env "ENROOT_DATA_PATH=$(realpath "$data")" "${reader[@]}" "$real" export "${options[@]}" -- "$@"
    [[ ! -f $data/$1/$origins ]] || identity "$target" >>"$data/$1/$origins"
}

list() {
    local listing path
    listing=$("$real" "$@")
    [[ -z $listing ]] || printf '%s\n' "$listing"
    for path in "$work"/offered/pyxis_*; do
        [[ -e $data/${path##*/} ]] || printf '%s\n' "${path##*/}"
    done
}

# unpack_offered NAME: again when its image has changed. One that the user made stays.
unpack_offered() (
    local image
    take_turn "$data/$1"
    image=$(realpath "$work/offered/$1")
    [[ ! -e $data/$1 ]] || [[ -e $data/$1/$stamp && $(<"$data/$1/$stamp") != "$image" ]] || return 0
    open_workspace "$data"
    ENROOT_DATA_PATH=$workspace/new "$real" create --name "$1" -- "$image" </dev/null >&2
    echo "$image" >"$workspace/new/$1/$stamp"
    # Renamed, not deleted: a running job keeps its root.
    [[ ! -e $data/$1 ]] || mv --no-target-directory "$data/$1" "$data/retired_$1_$(date +%s)"
    mv --no-target-directory "$workspace/new/$1" "$data/$1"
)

prepare_start() {
    local held
    # "All" of what this host does not have is nothing. enroot's hooks would refuse to start the container.
    [[ ${MELLANOX_VISIBLE_DEVICES:-all} != all || -e /dev/infiniband/rdma_cm ]] || export MELLANOX_VISIBLE_DEVICES=void
    ! grep -qsx NVIDIA_VISIBLE_DEVICES=void /etc/enroot/environ.d/50-oci-slurm.env || export NVIDIA_VISIBLE_DEVICES=void
    [[ $1 == */* || ! -L $work/offered/$1 ]] || unpack_offered "$1"
    [[ $1 != */* && -d $data/$1 ]] || return 0
    [[ ! $by_pyxis ]] || require_right_image "$1"
    # enroot sets a container up for one job at a time, and gives up after 30 s in the queue. So they queue here.
    exec {held}<"$data/$1"
    flock "$held"
    # This process becomes the container. Another holds the lock until it has a new root, or has ended.
    (while [[ /proc/$$/root -ef / ]]; do sleep 0.05; done &) </dev/null >/dev/null 2>&1
    exec {held}<&-
}

[[ $action != tidy ]] || { tidy && exit; }
[[ $* != list?( -f| --fancy) ]] || { list "$@"; exit; }
[[ $action == @(create|export|import|start) ]] || exec "$real" "$@"

readonly given=("$@")
shift
options=() target='' force=''
while [[ ${1-} == -?* ]]; do
    case $action:$1 in
        *:--) shift && break ;;
        create:-n | create:--name | ??port:-o | ??port:--output) target=${2-} && shift ;;
        create:--name=* | ??port:--output=*) target=${1#*=} ;;
        create:-f | create:--force | export:-f | export:--force) force=true ;;
        import:-a | import:--arch | start:-[cem] | start:--conf | start:--env | start:--mount | start:--rc)
            options+=("$1" "${2-}") && shift
            ;;
        import:--arch=*) options+=("$1") ;;
        start:*) ;;
        # Help, or a mistake: enroot says which.
        *) exec "$real" "${given[@]}" ;;
    esac
    shift || break
done
[[ -n ${1-} ]] || exec "$real" "${given[@]}"
[[ ${ENROOT_FORCE_OVERRIDE-} != [yYtT1]* ]] || force=true

case $action in
    create) unpack "$@" ;;
    export) export_image "$@" ;;
    import) import_image "$@" ;;
    start)
        prepare_start "$1"
        exec "$real" "${given[@]}"
        ;;
esac
