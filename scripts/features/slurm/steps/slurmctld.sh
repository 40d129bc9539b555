# Run slurmctld, with its state on the data volume.
# Inputs: ADMIN_USER CAN_HAVE_TREE

if [[ -e $STATE/slurm/clustername ]]; then
    adopted=$(cut -d'|' -f1 "$STATE/slurm/clustername")
    grep --quiet --line-regexp --fixed-strings "ClusterName=$adopted" /etc/slurm/slurm.conf ||
        step::fail "the data volume holds the cluster $adopted. Destroy this stack, and deploy it with clusterName: $adopted."
fi

install -d -m 0700 -o slurm -g slurm "$STATE/slurm"
for name in topology.conf gres.conf; do
    [[ ! -e $STATE/$name ]] || ln -sfn "$STATE/$name" "/etc/slurm/$name"
done
# At once, and not in the later stage that writes these files: a job that started in between could get the wrong first node.
if [[ $CAN_HAVE_TREE == false ]] && grep --quiet ^TopologyPlugin= "$STATE/partitions.conf"; then
    rm -f "$STATE/partitions.applied"
    sed --in-place /^TopologyPlugin=/d "$STATE/partitions.conf"
fi
service::drop_in slurmctld
slurm::converge slurmctld /etc/slurm/{slurm,cgroup}.conf "$FILES/slurmctld.conf" "$(command -v slurmctld)"
step::retry 120 slurm::is_up || service::fail slurmctld "does not answer"

# So that scontrol and sacctmgr work for the admin without sudo.
if [[ -z $(sacctmgr --noheader list user "$ADMIN_USER") ]]; then
    step::retry 60 sacctmgr --immediate add user "$ADMIN_USER" Account=root AdminLevel=Administrator
fi
