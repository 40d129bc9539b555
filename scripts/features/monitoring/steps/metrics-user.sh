# Make the daemons' account, and give them the hash of the password that they ask for.
# Inputs: web.json

id "$METRICS_USER" >/dev/null 2>&1 ||
    useradd --system --user-group --no-create-home --home-dir / --shell /usr/sbin/nologin "$METRICS_USER"
install -d -m 0750 -g "$METRICS_USER" "$METRICS_SETTINGS"
metrics::secret web.json <"$INPUT/web.json"
