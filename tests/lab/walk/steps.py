"""What an admin does and what goes wrong, chosen at random. Each step ends with its fault mended."""

import copy
import itertools
import json
import random
import subprocess
import time

from lab.walk import rules
from lab.walk.rules import LEDGER

from oci_slurm.scripts.layout import STATE

STAGE = "command:remote:Command"
GPU = {"shape": "BM.GPU4.8", "localDisk": False}
BURST = {"shape": "VM.Standard.E5.Flex", "count": 0, "maxCount": 1, "idleTimeout": "5s"}
MOST_GPU_NODES = 4


class Walk:
    def __init__(self, cluster, seed):
        self.cluster, self.random, self.log = cluster, random.Random(seed), []
        self.excused, self.drained_by_admin, self.jobs_done = set(), set(), 0
        self.elastic, self.retired = [], 0
        # CI has time for three steps, and takes seed 0. Any other walk opens with each kind of step once.
        self.opening = self.random.sample(list(self.weights), len(self.weights)) if seed else []
        self.opening += [self.the_autopilot_runs, self.an_edit, self.the_autopilot_runs] * (seed == 0)
        self.key = cluster.setting("users")["alice"]["sshKeys"]

    def say(self, words):
        self.log[-1] += f"; {words}"

    def section(self, key):
        return self.cluster.config.setdefault(f"oci-slurm:{key}", {})

    @property
    def nodes(self):
        return [
            f"{name}-{index}"
            for name, group in self.section("nodeGroups").items()
            for index in range(group["count"])
            if index not in group.get("exclude", ())
        ] + self.elastic

    @property
    def gpu_nodes(self):
        return [name for name in self.nodes if name.startswith("gpu-")]

    def some_node(self):
        return self.random.choice([name for name in self.gpu_nodes if name not in self.drained_by_admin])

    # Edits of the stack file.

    def grow(self):
        group = self.section("nodeGroups")["gpu"]
        if len(self.gpu_nodes) >= MOST_GPU_NODES:
            return self.shrink()
        if group.get("exclude"):
            return f"bring back gpu-{group['exclude'].pop()}"
        group["count"] += 1
        return f"grow to {group['count']}"

    def shrink(self, name=None):
        """Two nodes that no admin holds always stay, so that each has a partner for its test."""
        name, group = name or self.random.choice(self.gpu_nodes), self.section("nodeGroups")["gpu"]
        if len(set(self.gpu_nodes) - self.drained_by_admin - {name}) < 2:
            return self.grow()
        index = int(name.rpartition("-")[2])
        if index == group["count"] - 1 and not group.get("exclude"):
            group["count"] -= 1
            return f"shrink to {group['count']}"
        group["exclude"] = [*group.get("exclude", ()), index]
        return f"exclude {name}"

    def toggle_group(self):
        if self.section("nodeGroups").pop("cpu", None):
            return "drop the group cpu"
        self.section("nodeGroups")["cpu"] = {"shape": "VM.Standard.E5.Flex", "count": 1}
        return "add the group cpu"

    def change_image(self):
        self.section("image")["id"] = f"ocid1.image.oc1..walk{len(self.log)}"
        return "a new image"

    def change_users(self):
        users, name = self.section("users"), self.random.choice(["bob", "eve"])
        if name in users and self.random.random() < 0.5:
            del users[name]
            return f"remove {name}"
        is_admin = not users.get(name, {}).get("admin", self.random.random() < 0.5)
        users[name] = {"uid": {"bob": 2002, "eve": 2005}[name], "sshKeys": self.key, "admin": is_admin}
        return f"{name} is{' not' * (not is_admin)} an admin"

    def change_scratch(self):
        storage = self.section("storage")
        if not storage.get("scratch", True) or self.random.random() < 0.3:
            self.cluster.ssh(f"touch {LEDGER}/scratch-may-be-off")
            # The files stay on the data volume, so they are there when it is turned on again.
            if storage.get("scratchOn") != "node":
                storage["scratch"] = not storage.get("scratch", True)
                return f"scratch: {storage['scratch']}"
        storage["scratchOn"] = "bastion" if storage.get("scratchOn") == "node" else "node"
        return f"scratchOn: {storage['scratchOn']}"

    def change_slurm(self):
        settings = self.section("slurm").setdefault("settings", {})
        name, value = self.random.choice(
            [("MaxArraySize", 2000), ("MinJobAge", 200), ("SlurmctldPort", 6900)]
        )
        if settings.pop(name, None):
            return f"unset {name}"
        settings[name] = value
        return f"set {name}"

    def edit(self, how=None):
        """Returns the config from before."""
        before = copy.deepcopy(self.cluster.config)
        self.cluster.stack_file().rename(self.cluster.folder / "base.yaml")
        edits = {self.grow: 2, self.shrink: 3, self.toggle_group: 2, self.change_image: 0.7}
        edits |= {self.change_users: 4, self.change_scratch: 3, self.change_slurm: 3}
        for _ in range(1 if how else self.random.choice([1, 1, 2])):
            self.say((how or self.random.choices(list(edits), list(edits.values()))[0])())
        return before

    def up(self, code=0):
        printed = self.cluster.up(code=code)
        self.drained_by_admin &= set(self.nodes) if not code else self.drained_by_admin
        return printed

    def maybe_revert(self, before):
        if self.random.random() < 0.5:
            self.say("revert")
            self.cluster.config = before

    def excuse_jobs_on(self, node):
        self.excused |= set(self.cluster.ssh(f"squeue -h -w {node} -o %i").split())

    def put_first(self, job):
        """A new user has no fair share until Slurm next works them out. It fails for a job that has begun."""
        self.cluster.ssh(f"scontrol update JobId={job} Priority=4000000000", code=None)

    def scratch_is_on(self, node):
        return f"{self.cluster.instances()[node]['privateIp']}:" in self.cluster.ssh("cat /etc/fstab")

    # The steps.

    def an_edit(self):
        self.edit()
        prediction = rules.Prediction(self.cluster, self.cluster.folder / "base.yaml")
        self.up()
        prediction.check()

    def an_edit_whose_up_is_killed(self):
        nodes, image = self.nodes, self.section("image").get("id")
        before, lines, kind = self.edit(), self.random.randrange(1, 14), STAGE
        if lines % 2 and (nodes, image) != (self.nodes, self.section("image").get("id")):
            lines, kind = 1, "oci:Core:Instance"
        with self.cluster.start_up() as killed:
            self.kill_at(killed, kind, lines)
        self.maybe_revert(before)
        self.up()

    def a_launch_fails(self):
        known, before = set(self.nodes), self.edit(self.grow)
        new = set(self.nodes) - known
        for name in new:
            self.cluster.fault(name, self.random.choice(["no-capacity", "launch-dies"]))
        self.up(code=1 if new else 0)
        for name in new:
            self.cluster.fault(name, "none")
        self.maybe_revert(before)
        self.up()

    def a_disk_fills(self):
        folder = "/export/cluster"
        self.cluster.ssh(f"touch {LEDGER}/disk-may-be-full; sudo systemctl stop walk")
        take = f"fallocate -l $size $(mktemp -p {folder} filler.XXXX)"
        fill = f"for size in 1G 64M 4M 256K; do while {take}; do :; done; done"
        self.cluster.ssh(f"sudo sh -c '{fill}' 2>/dev/null; true")
        before = self.edit(self.random.choice([self.shrink, self.change_users]))
        printed = self.cluster.up(code=None)
        assert "Traceback" not in printed, printed
        self.cluster.ssh(f"sudo sh -c 'rm {folder}/filler.*'")
        # A job that could not write meanwhile must not take that for a lost line.
        running = ",".join(self.cluster.ssh("squeue -h -t running -o %i").split())
        self.maybe_revert(before)
        self.up()
        self.cluster.wait_until(
            lambda: not running or not self.cluster.ssh(f"squeue -h -j {running}", code=None)
        )
        self.cluster.ssh(f"rm {LEDGER}/disk-may-be-full")

    def a_node_loses_power(self):
        node = self.some_node()
        if self.scratch_is_on(node):
            return self.an_edit()
        self.say(node)
        began = self.cluster.ssh("date +%FT%T").strip()
        self.cluster.fault(node, "power-off")
        self.edit(self.random.choice([self.change_users, lambda: self.shrink(node)]))
        self.excuse_jobs_on(node)
        self.up()
        if node in self.nodes:
            # A lab host's uptime is this machine's, so Slurm would not notice a quick reboot.
            self.cluster.wait_until(lambda: "DOWN" in self.cluster.ssh(f"scontrol show node {node}"))
        self.cluster.fault(node, "none")
        if node in self.nodes:
            self.cluster.wait_until(
                lambda: "active" in self.cluster.on(node, "systemctl is-active slurmd", None).split()
            )
            self.excuse_jobs_on(node)
            self.say("back")
            self.cluster.run("oci-slurm", "validate", node)
        # A job that Slurm could not launch there may have left the node before the first look.
        failed = f"sacct -a -X -D -n -o jobid -s NODE_FAIL -N {node} -S {began} -E now"
        self.excused |= set(self.cluster.ssh(failed).split())
        return None

    def a_slurmd_stops(self):
        node = self.some_node()
        self.say(node)
        self.cluster.ssh(
            f"scontrol update NodeName={node} State=DRAIN Reason=mine; ssh {node} sudo systemctl stop slurmd"
        )
        # No step can start there now, whatever oci-slurm does.
        self.cluster.ssh(f"squeue -h -w {node} -o %i >{LEDGER}/without-slurmd")
        self.edit(lambda: self.shrink(node))
        if node in self.nodes:
            self.cluster.ssh(
                f"ssh {node} sudo systemctl start slurmd; scontrol update NodeName={node} State=RESUME"
            )
        self.up()

    def a_job_outlives_slurms_giving_up_its_node(self):
        while len(set(self.gpu_nodes) - self.drained_by_admin) < 3:
            self.edit(self.grow)
            self.up()
        cluster, node = self.cluster, self.some_node()
        job = cluster.ssh(
            f"sbatch --parsable --no-requeue --exclusive -w {node} -o /dev/null "
            "--wrap 'touch began; until [ -e may-end ]; do sleep 1; done; touch outlived'"
        ).strip()
        self.put_first(job)
        cluster.wait_until(lambda: cluster.ssh("ls began", code=None) == "began\n")
        cluster.ssh(f"ssh {node} sudo systemctl stop slurmd")
        cluster.give_up(node)
        self.edit(lambda: self.shrink(node))
        assert f"step {job}.batch on {node}" in cluster.up(code=1, drainTimeout="10s")
        cluster.ssh(
            "touch may-end; timeout 30 sh -c 'until rm outlived; do sleep 1; done' && rm began may-end"
        )
        self.up()

    def a_user_leaves_under_their_srun(self):
        cluster, name = self.cluster, "bob"
        if name not in self.section("users"):
            self.section("users")[name] = {"uid": 2002, "sshKeys": self.key}
            self.up()
        wait = f"until [ -e {LEDGER}/may-end ]; do sleep 1; done"
        cluster.login(
            "alice", name, f"rm -f said; tmux new -d 'srun -t 9 sh -c \"{wait}; echo whole\" >said'"
        )
        cluster.wait_until(lambda: cluster.ssh(f"squeue -h -u {name}"))
        self.put_first(f"$(squeue -h -u {name} -o %i)")
        cluster.wait_until(lambda: cluster.ssh(f"squeue -h -t running -u {name}"))
        del self.section("users")[name]
        self.up()
        cluster.ssh(f"touch {LEDGER}/may-end")
        cluster.wait_until(lambda: not cluster.ssh(f"sudo pgrep -u {name}", code=None))
        assert cluster.ssh(f"rm {LEDGER}/may-end; sudo cat ~{name}/said") == "whole\n"

    def an_admin_drains_or_resumes(self):
        if self.drained_by_admin:
            self.say(f"resume {(node := self.drained_by_admin.pop())}")
            self.cluster.ssh(f"scontrol update NodeName={node} State=RESUME; sudo oci-slurm-host reconcile")
            # It may have got a new image meanwhile. The bastion would test it within minutes.
            if node in self.cluster.drained():
                self.cluster.run("oci-slurm", "validate", node)
        elif len(self.gpu_nodes) > 2:
            self.drained_by_admin.add(node := self.some_node())
            self.say(f"drain {node}")
            self.cluster.ssh(f"scontrol update NodeName={node} State=DRAIN Reason='loose cable'")
        else:
            self.an_edit()

    def a_command(self):
        node = self.some_node()
        commands = {
            f"validate {node}": 3,
            f"reboot {node}": 2,
            f"patch {node}": 1.5,
            f"replace {node} --yes": 1.5,
        }
        commands |= {"replace bastion --yes": 0.5, "report --json": 1, "usage": 1}
        commands |= {} if self.scratch_is_on(node) else {f"terminate {node} --yes": 1}
        (command,) = self.random.choices(list(commands), list(commands.values()))
        self.say(command)
        if command.startswith("terminate"):
            self.cluster.ssh(f"scontrol update NodeName={node} State=DRAIN Reason=ending")
            self.excuse_jobs_on(node)
        self.cluster.run("oci-slurm", *command.split())
        if command.startswith("terminate"):
            self.up()

    def autopilot(self):
        """Only here may the elastic nodes change."""
        self.cluster.run("oci-slurm", "autopilot", "--once")
        self.elastic = [name for name in self.cluster.instances() if name.startswith("burst-")]

    def the_autopilot_runs(self):
        """Half of the jobs may use its group, so a node is wanted soon, and stays busy."""
        cluster, had = self.cluster, bool(self.elastic)
        self.say("a node goes" if had else "a node comes")
        if had:
            cluster.ssh("sudo systemctl stop walk")
        question, wanted = json.dumps({"backWithin": 9999, "running": self.nodes}), "remove" if had else "add"
        cluster.wait_until(
            lambda: json.loads(cluster.ssh("sudo oci-slurm-host wishes", stdin=question))[wanted]
        )
        if self.random.random() < 0.5:
            command = cluster.command("oci-slurm", "autopilot", "--once")
            with subprocess.Popen(
                command, env=cluster.env, stdout=subprocess.PIPE, text=True, start_new_session=True
            ) as killed:
                kind, lines = self.random.choice(
                    [("oci:Core:Instance", 1), (STAGE, self.random.randrange(1, 9))]
                )
                self.kill_at(killed, kind, lines)
        self.autopilot()
        assert not (had and self.elastic), "an idle node has stayed"

    def a_rollout(self):
        self.say(self.change_image())
        self.cluster.run(
            "pulumi", "config", "set", "--path", "oci-slurm:image.id", self.section("image")["id"]
        )
        self.cluster.run("oci-slurm", "rollout", "--yes")
        images = {self.cluster.instances()[name]["sourceDetails"]["sourceId"] for name in self.nodes}
        assert images == {self.section("image")["id"]}

    def a_gpu_fails(self):
        """The healer mends the node, or retires it for the autopilot to replace. That does three a day."""
        cluster, node = self.cluster, self.some_node()
        if self.retired == 3 or self.scratch_is_on(node):
            return self.an_edit()
        self.say(f"{(fault := self.random.choice(['xid', 'failed-remap']))} on {node}")
        known, since = len(self.incidents()), cluster.ssh("date +%FT%T").strip()
        # The healer would wait two minutes, in case the last `up` is still going.
        cluster.ssh("sudo rm -rf /var/lib/oci-slurm/timeline")
        cluster.fault(node, fault)
        cluster.on(node, "sudo oci-slurm-host health --slurm", code=None)
        cluster.wait_until(
            lambda: any(e["phase"] in ("mended", "retired") for e in self.incidents()[known:]), 400
        )
        # Also one that the check before each job turned away, whose script never started there.
        self.excused |= set(cluster.ssh(f"sacct -naDX -N {node} -S {since} -o JobIDRaw").split())
        (cluster.root / "faults" / node).unlink(missing_ok=True)
        self.say(phase := self.incidents()[-1]["phase"])
        if phase == "retired":
            self.retired, old = self.retired + 1, cluster.instances()[node]["id"]
            self.autopilot()
            assert cluster.instances()[node]["id"] != old
        return None

    def incidents(self):
        listed = self.cluster.ssh(f"sudo cat {STATE}/incidents.json", code=None)
        return json.loads(listed)["incidents"] if listed else []

    def kill_at(self, started, kind, lines):
        speaking = (line for line in started.stdout if kind in line and "ing (" in line)
        last = [*itertools.islice(speaking, lines)][-1:]
        self.cluster.kill(started)
        self.say(f"killed at {' '.join(last[0].split()[2:])[:70] if last else 'the end'}")

    @property
    def weights(self):
        steps = {self.an_edit: 8, self.an_edit_whose_up_is_killed: 4, self.a_command: 5}
        steps |= {self.an_admin_drains_or_resumes: 3, self.a_launch_fails: 1, self.a_disk_fills: 1}
        steps |= {self.a_node_loses_power: 0.7, self.a_slurmd_stops: 0.7}
        steps |= {self.a_job_outlives_slurms_giving_up_its_node: 1, self.a_user_leaves_under_their_srun: 1}
        steps |= {self.the_autopilot_runs: 3, self.a_gpu_fails: 1.5, self.a_rollout: 0.5}
        return steps

    def take_step(self):
        (step,) = self.random.choices(list(self.weights), list(self.weights.values()))
        step = self.opening.pop(0) if self.opening else step
        self.log.append(f"{len(self.log) + 1}. {step.__name__.replace('_', ' ')}")
        began = time.monotonic()
        step()
        self.check()
        print(f"{self.log[-1]} ({time.monotonic() - began:.0f} s, {self.jobs_done} jobs done)", flush=True)

    def check(self):
        cluster, has_scratch = self.cluster, self.section("storage").get("scratch", True)
        if has_scratch:
            cluster.ssh(f"rm -f {LEDGER}/scratch-may-be-off")
        rules.keep_feeding(cluster)
        rules.is_as_the_file_says(cluster, self.nodes, self.section("users"), self.drained_by_admin)
        rules.no_file_is_lost(cluster, has_scratch)
        # Jobs always wait, and `status` would rightly say that no autopilot has called.
        cluster.ssh("sudo oci-slurm-host wishes", stdin=json.dumps({"backWithin": 9999}))
        rules.status_is_true(cluster, self.nodes, self.drained_by_admin)
        self.jobs_done = rules.no_job_is_lost(cluster, self.excused)
