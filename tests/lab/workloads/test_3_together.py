from concurrent.futures import ThreadPoolExecutor

from lab.cluster.researchers import Person

NAMES = ("dana", "eve", "finn")


def follow_the_guide(person):
    name, others = person.name, set(NAMES) - {person.name}
    assert person.run("disk-quota; sinfo; sacctmgr show association user=$USER").count(name)
    assert person.run("srun -Q --gpus=1 --time=5 nvidia-smi -L").count("GPU-") == 1
    assert "16 different GPUs on 2 nodes" in person.example("multi-node.sh")
    assert person.example("array.sh")

    own = f"echo {name} | tee -a /tmp/note /dev/shm/note /mnt/localdisk/users/$USER/note >/dev/null; sleep 5"
    seen = person.run(
        f"srun -Q -w gpu-0 --gpus=1 -t 5 sh -c '{own}; cat /tmp/note /dev/shm/note; ps -eo user='"
    )
    assert set(seen.split()) == {name}

    person.run(
        "srun -Q -t 5 --cpus-per-task=16 enroot import -o pytorch.sqsh docker://nvcr.io#nvidia/pytorch:25.02-py3"
    )
    # A named container stays on its nodes, and this cluster may have a third.
    both = "srun -Q -w gpu-[0-1] --gpus-per-node=1 -t 5"
    inside = "--container-image=$PWD/pytorch.sqsh --container-name=pytorch-25.02 --container-mount-home"
    person.run(f"{both} {inside} sh -c 'echo {name} >>/mine'")
    assert person.run(f"{both} --container-name=pytorch-25.02 cat /mine").split() == [name] * 2

    cheap = "sbatch --parsable --qos=preemptible --gpus=1 -t 5 -o /dev/null"
    job = person.run(f"{cheap} --wrap 'sleep 200 # secret-of-{name}'").strip()
    assert job in person.run("job-queue")
    everything = person.run("squeue -o %all; sacct -a -P -o SubmitLine; scontrol show job; ps -ef; job-queue")
    assert not [other for other in others if f"secret-of-{other}" in everything]
    for other in others:
        assert "denied" in person.run(f"ls /home/{other}", code=2)
    person.run(f"scancel {job}")


def test_three_users_follow_the_guide_at_once_and_see_nothing_of_each_other(cluster):
    with ThreadPoolExecutor() as pool:
        list(pool.map(follow_the_guide, [Person(cluster, name) for name in NAMES]))
