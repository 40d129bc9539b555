"""A Slurm controller that lives in memory. It knows node states and reservations."""

from dataclasses import dataclass, field

from oci_slurm.scripts import slurm
from oci_slurm.scripts.contract.hosts import NODE_ROLES
from oci_slurm.scripts.engine.lifecycles import SEAL
from oci_slurm.scripts.engine.records import NodeRecord
from oci_slurm.scripts.gate.scheduler import RESERVATION


def record(name, **fields):
    return NodeRecord(name, name.rpartition("-")[0], "", fields.pop("identity", name), NODE_ROLES, **fields)


@dataclass
class Host:
    states: set[str]
    reason: str = ""
    fault: str = ""
    extra: str = ""


@dataclass
class Slurm:
    """Answers `slurm.run`. It fails a command that has the word `refuse` in it."""

    hosts: dict[str, Host] = field(default_factory=dict)
    reservation: list[str] | None = None
    refuse: str = ""
    told: list[str] = field(default_factory=list)
    sealed: list[str] | None = None
    queue: dict[str, str] = field(default_factory=dict)
    """What squeue prints, by its format."""

    def drains(self):
        return {name: host.reason for name, host in self.hosts.items() if "DRAIN" in host.states}

    def command(self, *words, timeout=60, is_exact=False):
        if self.refuse and self.refuse in words:
            raise slurm.SlurmError("Unable to contact slurm controller")
        settings = dict(word.split("=", 1) for word in words if "=" in word)
        if words[2:4] == ("show", "node"):
            sealed = dict.fromkeys(self.sealed or (), "+MAINTENANCE")
            return "".join(
                f"NodeName={name} Arch=x86_64\n   State={'+'.join(host.states)}{sealed.get(name, '')}\n"
                + (f"   Reason={host.reason} [root@2030-01-01T00:00:00]\n" if host.reason else "")
                + (f"   Extra={host.extra}\n" if host.extra else "")
                for name, host in self.hosts.items()
            )
        if words[-2:] == ("show", "reservation"):
            both = ((RESERVATION, self.reservation), (SEAL, self.sealed))
            lines = [f"ReservationName={name} Nodes={','.join(nodes)}\n" for name, nodes in both if nodes]
            return "".join(lines) or "No reservations in the system\n"
        if "hostnames" in words:
            return words[-1].replace(",", "\n")
        if "ReservationName" in settings:
            which = "sealed" if settings["ReservationName"] == SEAL else "reservation"
            assert (getattr(self, which) is None) == ("create" in words)
            setattr(self, which, None if "delete" in words else settings["Nodes"].split(","))
        elif "delete" in words and "NodeName" in settings:
            assert settings["NodeName"] not in [*(self.sealed or ()), *(self.reservation or ())]
            del self.hosts[settings["NodeName"]]
        elif "PartitionName" in settings or words[1] in ("suspend", "resume", "release"):
            self.told.append(" ".join(words[1:]))
        elif (columns := settings.get("--format", settings.get("--Format"))) in self.queue:
            return self.queue[columns]
        elif "Extra" in settings:
            for name in settings["NodeName"].split(","):
                self.hosts[name].extra = settings["Extra"]
        elif "update" in words:
            for name in settings["NodeName"].split(","):
                self.update(name, settings["State"], settings.get("Reason", ""))
        else:
            assert words[0] == "squeue"
            asked = settings.get("--nodelist", "").split(",")
            return "".join(
                f"job 1 of ada on {n}\n" for n in asked if n and "ALLOCATED" in self.hosts[n].states
            )
        return ""

    def update(self, name, state, reason=""):
        host = self.hosts[name]
        if state in ("DRAIN", "DOWN"):
            assert reason, "Slurm demands a reason"
            host.states.add(state)
            host.reason = reason
            return
        host.states -= {"DRAIN", "DOWN"} if state == "RESUME" else {"DRAIN"}
        host.states |= set() if host.states & {"ALLOCATED", "DOWN"} else {"IDLE"}
        # A node that stays down keeps its last reason, unless it is given another.
        host.reason = (reason or host.reason) if "DOWN" in host.states else ""


def gpus(count=4, **keys):
    return {"nodeGroups": {"gpu": {"shape": "BM.GPU4.8", "count": count, **keys}}}
