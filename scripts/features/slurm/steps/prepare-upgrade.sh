# Before another Slurm release touches anything: have it read the config, build its pyxis, and dump the database.
# Inputs: PYXIS_FILE PYXIS_URL PYXIS_VERSION SLURM_BUILD SLURM_BUILD_ARCHIVE SLURM_RELEASE slurm.conf

[[ -e $STATE/slurm-release && $(<"$STATE/slurm-release") != "$SLURM_RELEASE" ]] || exit 0

if [[ -n $SLURM_BUILD && -e /etc/slurm/slurm.conf ]]; then
    slurm::unpack_build
    prefix=$SLURM_BUILDS/$SLURM_BUILD
    slurm::check_config
    PATH=$prefix/bin:$PATH CPATH=$prefix/include pyxis::build
fi
database::dump "before-slurm-$SLURM_RELEASE"
