#!/bin/bash
# A command in a container on two nodes: sbatch container.sh [COMMAND...]. IMAGE names a .sqsh file or a registry's image.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --time=60
#SBATCH --output=container-%j.out
set -euo pipefail

image=${IMAGE:-$(realpath /opt/packages/nccl-tests/image.sqsh)}
(($#)) || set -- nvidia-smi -L

# The container options go on srun. In an #SBATCH line they would put this script in the container, on one node.
# A name keeps the container for later jobs, and a new image needs a new name: so it follows from the image, and
# from the date of a file, which may be imported again.
name=example-$({ stat -L -c '%n %Y' "$image" 2>/dev/null || echo "$image"; } | cksum | cut -d' ' -f1)
srun --label --container-image="$image" --container-name="$name" \
    --container-mount-home --container-mounts="$PWD:$PWD" --container-workdir="$PWD" "$@"
