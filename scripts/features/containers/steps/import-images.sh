# Import each container image once, for every node to unpack. Only the users named after it may read it, if any are.
# Inputs: images

# The same folder as the nodes see, without going through NFS.
readonly folder=$OWN_FOLDER/artifacts/images
readonly draft=$folder/importing/image.sqsh

# permit FILE [USER...]
permit() {
    local others=r--
    (($# == 1)) || others=---
    {
        printf '%s\n' user::rw- "group::$others" "other::$others"
        (($# == 1)) || printf 'user:%s:r--\n' "${@:2}"
    } | setfacl --set-file=- "$1"
}

pkg::install acl
mkdir -p "$folder"
install -d -m 0700 "${draft%/*}"
while read -r -a words; do
    image=${words[0]} file=$folder/${words[1]##*/}
    if [[ -e $file ]]; then
        permit "$file" "${words[@]:2}"
        continue
    fi
    echo "importing $image"
    rm -f "$draft"
    ENROOT_CONFIG_PATH=$SECRETS/enroot enroot import --output "$draft" "docker://$image" </dev/null ||
        step::fail "cannot import $image. Check its name and tag; a private NGC image also needs ngcApiKey."
    permit "$draft" "${words[@]:2}"
    mv "$draft" "$file"
done <"$INPUT/images"
