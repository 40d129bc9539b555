# Download the two releases once, and unpack their programs where every host sees them.
# Inputs: NODE_EXPORTER_FILE NODE_EXPORTER_URL NODE_EXPORTER_VERSION PROMETHEUS_FILE PROMETHEUS_URL PROMETHEUS_VERSION

# fetch PROGRAM VERSION FILE URL
fetch() {
    local -r program=$ARTIFACTS/$1-$2 archive=/var/cache/oci-slurm/$3
    [[ ! -x $program ]] || return 0
    file::download "$4" "$archive"
    mkdir -p "$ARTIFACTS"
    if ! tar --extract --gzip --to-stdout --file="$archive" "${3%.tar.gz}/$1" >"$program.part"; then
        rm -f "$archive" "$program.part"
        step::fail "cannot unpack $1 from $4. Check that file, and that the data volume has room."
    fi
    chmod 0755 "$program.part"
    sync "$program.part"
    mv "$program.part" "$program"
    rm "$archive"
}

fetch node_exporter "$NODE_EXPORTER_VERSION" "$NODE_EXPORTER_FILE" "$NODE_EXPORTER_URL"
fetch prometheus "$PROMETHEUS_VERSION" "$PROMETHEUS_FILE" "$PROMETHEUS_URL"
