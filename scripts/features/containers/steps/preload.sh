# Unpack each named container for its user, again whenever its image changes. For the user `*`, keep the image on
# this node: the wrapper around enroot unpacks it for whoever starts it.
# Inputs: HOST_NAME preloads sources

# The bastion may have had other nodes pass the images to this one.
readonly copies=$ENROOT_WORK/images offered=$ENROOT_WORK/offered
trap 'rm -rf "$copies"' EXIT

# mark USER FOLDER IMAGE: tells the wrapper that this container comes from the stack file, and from which image.
mark() {
    echo "$offered/images/${3##*/}" | runuser --user "$1" -- tee "$2/.oci-slurm-image" >/dev/null
}

preload() {
    local -r user=$1 name=pyxis_$2 image=$3
    local data source=$copies/${image##*/}
    [[ -e $source ]] || source=$image
    data=$(enroot::data "$user")
    local -r stamp=$ENROOT_WORK/preloaded/$user/$name
    if [[ -d $data/$name && -e $stamp && $(<"$stamp") == "$image" ]]; then
        # Release d9d479e left no mark.
        [[ -e $data/$name/.oci-slurm-image ]] || mark "$user" "$data/$name" "$image"
        return 0
    fi

    echo "unpacking $2 for $user"
    # A copy arrives for root alone, since the image may not be for everyone.
    [[ $source == "$image" ]] || { chgrp "$(id --group "$user")" "$source" && chmod g+r "$source"; }
    enroot::as "$user" create --force --name "unpacking_$name" "$source"
    mark "$user" "$data/unpacking_$name" "$image"
    # Renamed, not deleted: a running job keeps its root, and a container made by hand is not lost.
    if [[ -d $data/$name ]]; then
        local kind=retired
        [[ -e $stamp ]] || kind=saved
        runuser --user "$user" -- mv --no-target-directory "$data/$name" "$data/${kind}_${name}_$(date +%s)"
    fi
    runuser --user "$user" -- mv --no-target-directory "$data/unpacking_$name" "$data/$name"
    file::put "$stamp" <<<"$image"
}

# offer NAME IMAGE
offer() {
    local -r file=${2##*/}
    mkdir -p "$offered/images"
    if [[ ! -e $offered/images/$file ]]; then
        ln -f "$copies/$file" "$offered/images/.part" 2>/dev/null || cp --remove-destination "$2" "$offered/images/.part"
        chmod 0644 "$offered/images/.part"
        mv "$offered/images/.part" "$offered/images/$file"
    fi
    ln -sfn "images/$file" "$offered/.link"
    mv --no-target-directory "$offered/.link" "$offered/pyxis_$1"
}

remove_retired() {
    local path jobs
    for path in "$(enroot::data "$1")"/retired_pyxis_*; do
        jobs=$(squeue --all --noheader --user="$1" --nodelist="$HOST_NAME")
        [[ -n $jobs ]] || enroot::as "$1" remove --force "${path##*/}"
    done
}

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

for path in "$offered"/pyxis_*; do
    grep --quiet --fixed-strings "* ${path##*/pyxis_} " "$INPUT/preloads" || rm "$path"
done
for path in "$offered"/images/*; do
    [[ -n $(find "$offered" -lname "images/${path##*/}") ]] || rm "$path"
done
