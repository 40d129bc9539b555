# Put researchers' commands on the PATH, and point the login banner to the guide.
# Inputs: APPTAINER COMMANDS CUDA_SERIES ROLES

for command in device-query deviceQuery jupyter-job qdel qlogin qstat qsub ray-cluster; do
    on=true
    lines::have "$COMMANDS" "$command" || on=false
    link::offer "/usr/local/bin/$command" "$CURRENT/user/launch.py" "$on"
done

for command in disk-quota job-report; do
    link::offer "/usr/local/bin/$command" "$CURRENT/user/launch.py" true
done

for path in /usr/local/bin/apptainer /usr/bin/singularity; do
    link::offer "$path" "$CURRENT/files/software/apptainer.sh" "$APPTAINER"
done

for link in /usr/local/cuda-*; do
    [[ $(readlink "$link") != "$PACKAGES"/cuda/* ]] || lines::have "$CUDA_SERIES" "${link##*-}" || rm "$link"
done
for series in $CUDA_SERIES; do
    link::offer "/usr/local/cuda-$series" "$PACKAGES/cuda/$series" true
done

! host::is login || file::put /etc/motd.d/oci-slurm <"$FILES/motd"
