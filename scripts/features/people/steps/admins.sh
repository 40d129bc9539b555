# Give the admins sudo, and take it from everybody else.
# Inputs: admins

getent group "$ADMINS_GROUP" >/dev/null || groupadd --system "$ADMINS_GROUP"
gpasswd --members "$(<"$INPUT/admins")" "$ADMINS_GROUP"
# By name, since a former admin's open sessions and running jobs keep the group.
IFS=, read -ra admins <<<"$(<"$INPUT/admins")"
printf '"%s" ALL=(ALL) NOPASSWD:ALL\n' "${admins[@]}" | file::put "/etc/sudoers.d/$ADMINS_GROUP" 0440
