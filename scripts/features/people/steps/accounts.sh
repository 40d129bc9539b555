# Give each user the same uid on every host. A user who left the stack file is locked out and keeps their files.
# Inputs: ROLES keys users

readonly managed=$LOCAL_STATE/users keys=/etc/ssh/authorized_keys.d
touch "$managed"

# end_sessions NAME: now, or within 10 s of the end of the last job that they hold open.
end_sessions() {
    local -r script=/usr/local/sbin/oci-slurm-end-sessions unit=oci-slurm-leaver-$(id --user "$1")
    file::put "$script" 0755 <"$FILES/end-sessions.sh"
    "$script" "$1" || systemctl is-active --quiet "$unit" ||
        systemd-run --quiet --collect --unit="$unit" sh -c 'until "$@"; do sleep 10; done' sh "$script" "$1"
}

while read -r name uid; do
    if ! id "$name" >/dev/null 2>&1; then
        getent group "$name" >/dev/null || groupadd --gid "$uid" "$name"
        # Subordinate uids would otherwise run into snapd's, which may read the metadata service.
        useradd --uid "$uid" --gid "$name" --no-create-home --shell /bin/bash --password '*' \
            --key SUB_UID_MIN=1000000 "$name"
    fi
    if ! grep --quiet --line-regexp --fixed-strings "$name" "$managed"; then
        echo "$name" >>"$managed"
    elif [[ ! -e $keys/$name ]]; then
        systemctl stop "oci-slurm-leaver-$uid" 2>/dev/null || true
    fi
    chage --expiredate -1 "$name"
    NAME=$name awk '$1 == ENVIRON["NAME"] { sub(/^[^ ]* /, ""); print }' "$INPUT/keys" | file::put "$keys/$name"
done <"$INPUT/users"

wanted=$(cut -d' ' -f1 "$INPUT/users")
while read -r name; do
    ! lines::have "$wanted" "$name" || continue
    # An expired account also shuts out the keys in the user's own home.
    chage --expiredate 1 "$name"
    [[ ! -e $keys/$name ]] || ! host::is login || end_sessions "$name"
    rm -f "$keys/$name"
done <"$managed"
