# Unpack each named container for its user, again whenever its image changes. For the user `*`, keep the image on
# this node: the wrapper around enroot unpacks it for whoever starts it.
# Inputs: HOST_NAME preloads sources

# The bastion may have had other nodes pass the images to this one.
readonly copies=$ENROOT_WORK/images offered=$ENROOT_WORK/offered marked=.oci-slurm-image
trap 'rm -rf "$copies"' EXIT

# mark USER FOLDER IMAGE: tells the wrapper that this container comes from the stack file, and from which image.
mark() {
    echo "$offered/images/${3##*/}" | runuser --user "$1" -- tee "$2/$marked" >/dev/null
}

# has_image FOLDER IMAGE
has_image() {
    [[ -f $1/$marked ]] && grep --quiet --line-regexp --fixed-strings "$offered/images/${2##*/}" "$1/$marked"
}

# set_aside FOLDER: renamed, not deleted. A running job keeps its root, and a container that the user made is not lost.
set_aside() {
    local new
    new=${1%/*}/retired_${1##*/}_$(date +%s)
    if [[ ! -e $1/$marked ]]; then
        new=$1-saved-$(date +%s)
        echo "a user's own container is now $new"
    fi
    setpriv --reuid "$(stat --format=%u "$1")" --regid 65534 --clear-groups mv --no-target-directory "$1" "$new"
}

preload() {
    local -r user=$1 name=pyxis_$2 image=$3
    local data source=$copies/${image##*/}
    [[ -e $source ]] || source=$image
    data=$(enroot::data "$user")
    ! has_image "$data/$name" "$image" || return 0

    echo "unpacking $2 for $user"
    # A copy arrives for root alone, since the image may not be for everyone.
    [[ $source == "$image" ]] || { chgrp "$(id --group "$user")" "$source" && chmod g+r "$source"; }
    enroot::as "$user" create --force --name "unpacking_$name" "$source"
    mark "$user" "$data/unpacking_$name" "$image"
    [[ ! -d $data/$name ]] || set_aside "$data/$name"
    runuser --user "$user" -- mv --no-target-directory "$data/unpacking_$name" "$data/$name"
}

# offer NAME IMAGE
offer() {
    local -r file=${2##*/}
    local path
    mkdir -p "$offered/images"
    if [[ ! -e $offered/images/$file ]]; then
        ln -f "$copies/$file" "$offered/images/.part" 2>/dev/null || cp --remove-destination "$2" "$offered/images/.part"
        chmod 0644 "$offered/images/.part"
        mv "$offered/images/.part" "$offered/images/$file"
    fi
    ln -sfn "images/$file" "$offered/.link"
    mv --no-target-directory "$offered/.link" "$offered/pyxis_$1"
    # Now, so that no copy of an old image is left if the name later leaves the stack file.
    for path in "$ENROOT_WORK"/data/*/"pyxis_$1"; do
        [[ ! -f $path/$marked ]] || has_image "$path" "$2" || set_aside "$path" || true
    done
}

remove_retired() {
    local path jobs
    for path in "$(enroot::data "$1")"/retired_pyxis_*; do
        jobs=$(squeue --all --noheader --user="$1" --nodelist="$HOST_NAME")
        [[ -n $jobs ]] || enroot::as "$1" remove --force "${path##*/}"
    done
}

# Release d9d479e kept its marks outside the containers.
for path in "$ENROOT_WORK"/preloaded/*/*; do
    user=$(basename "${path%/*}")
    if id "$user" &>/dev/null && folder=$(enroot::data "$user")/${path##*/} && [[ -d $folder ]]; then
        mark "$user" "$folder" "$(<"$path")"
    fi
    rm "$path"
done

# These stay, as the containers do when the stack file drops them.
while read -r image reference; do
    file::put "$ENROOT_WORK/sources/${image##*/}" <<<"$reference"
done <"$INPUT/sources"

while read -r user name image; do
    if [[ $user == '*' ]]; then
        offer "$name" "$image"
    else
        preload "$user" "$name" "$image" </dev/null
        remove_retired "$user" </dev/null
    fi
done <"$INPUT/preloads"
cut -d' ' -f1,2 "$INPUT/preloads" | file::put "$ENROOT_WORK/provided"

for path in "$offered"/pyxis_*; do
    grep --quiet --fixed-strings "* ${path##*/pyxis_} " "$INPUT/preloads" || rm "$path"
done
for path in "$offered"/images/*; do
    [[ -n $(find "$offered" -lname "images/${path##*/}") ]] || rm "$path"
done
