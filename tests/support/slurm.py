"""A private Slurm: munged and slurmctld, and on request slurmrestd and slurmd."""

import getpass
import secrets
import shutil
import tempfile
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import pytest

from tests.support.processes import Process, create_temporary_directory, free_port
from tests.support.programs import require_program, run_program
from tests.support.service import clean_environment
from tests.support.slurmrestd import Slurmrestd, serve_node_updates
from tests.support.waiting import wait_until

USER = getpass.getuser()


def build_nodes(count, prefix="gpu", *, gpus=8, per_rack=0, features=()):
    """Return a `Slurm` inventory of `gpu-0000`, `gpu-0001`… with their settings."""

    def build_node_settings(index):
        rack = [f"rack-{index // per_rack}"] if per_rack else []
        node_settings = {"Gres": f"gpu:h100:{gpus}" if gpus else "", "Features": ",".join([*rack, *features])}
        return {key: value for key, value in node_settings.items() if value}

    return {f"{prefix}-{index:04}": build_node_settings(index) for index in range(count)}


def _write_key(file):
    file.write_bytes(secrets.token_bytes(32))
    file.chmod(0o600)
    return file


class Slurm(Process):
    """`config` is the `slurm:` block. `kill`, `suspend` and `restart` act on slurmctld alone.

    A node can be drained with no slurmd. It needs one to run a job, and to stay ready once slurmctld has
    pinged it, which happens some time after the start and when any node is resumed.
    """

    def __init__(self, inventory=None):
        self._program = require_program("slurmctld")
        directory = create_temporary_directory("slurm")
        directory.chmod(0o755)
        self.conf = directory / "slurm.conf"
        self.env = clean_environment(SLURM_CONF=self.conf)
        super().__init__("slurmctld", directory=directory, env=self.env)
        self.inventory = inventory or build_nodes(12, per_rack=4) | build_nodes(2, "cpu", gpus=0)
        self.config = {"conf": str(self.conf), "poll_every": "200ms"}
        self._socket = directory / "munge.socket"
        files = {"key": _write_key(directory / "munge.key"), "pid": directory / "munge.pid"}
        files["seed"] = directory / "munge.seed"
        flags = [f"--{name}-file={file}" for name, file in files.items()]
        munged = [require_program("munged"), "--foreground", "--force", f"--socket={self._socket}", *flags]
        self._munged = Process("munged", munged, ready=self._socket.exists, directory=directory)
        self._daemons = {}
        self._extras = ExitStack()
        self._write_conf()

    def _write_conf(self):
        directory = self.directory
        (directory / "plugstack.conf").touch()
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": "localhost(127.0.0.1)",
            "SlurmctldPort": free_port(),
            "SlurmUser": USER,
            "SlurmdUser": USER,
            "AuthInfo": f"socket={self._socket}",
            "AuthAltTypes": "auth/jwt",
            "AuthAltParameters": f"jwt_key={_write_key(directory / 'jwt.key')}",
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "StateSaveLocation": directory / "state",
            "SlurmctldPidFile": directory / "slurmctld.pid",
            "SlurmdPidFile": directory / "slurmd-%n.pid",
            "SlurmdSpoolDir": directory / "spool-%n",
            "SlurmdParameters": "config_overrides",
            "SlurmdTimeout": 0,
            "MessageTimeout": 10,
            "ReturnToService": 2,
            "ProctrackType": "proctrack/pgid",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_Core_Memory",
            "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
            "GresTypes": "gpu",
            "MpiDefault": "none",
            "MailProg": require_program("true"),
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        # slurmctld also connects to nodes without a slurmd, so each needs a reserved loopback port.
        idle_port = free_port()
        for index, (name, node_settings) in enumerate(self.inventory.items()):
            address = {"NodeAddr": "127.0.0.1", "Port": free_port() if index < 16 else idle_port}
            node = (
                {"NodeName": name, "CPUs": 8, "RealMemory": 1000, "State": "IDLE"} | address | node_settings
            )
            lines.append(" ".join(f"{key}={value}" for key, value in node.items()))
        lines.append("PartitionName=all Nodes=ALL Default=YES")
        if with_gpus := [name for name, node_settings in self.inventory.items() if "Gres" in node_settings]:
            lines.append(f"PartitionName=train Nodes={','.join(with_gpus)}")
        self.conf.write_text("\n".join(lines) + "\n")
        for index in range(8):
            (directory / f"gpu{index}").touch()
        (directory / "gres.conf").write_text(f"Name=gpu Type=h100 File={directory}/gpu[0-7]\n")

    def build_command(self):
        return [self._program, "-D", "-i"]

    def start(self, *, wait=True):
        if not self._munged.alive:
            self._munged.start()
        (self.directory / "state").mkdir(exist_ok=True)
        return super().start(wait=wait)

    def is_ready(self):
        return "is UP" in self.run("scontrol", "ping", check=False).stdout

    def close(self):
        self._stop_daemons()
        self._extras.close()
        super().close()
        self._munged.close()

    def reset(self):
        """Cancel all jobs, and stop every daemon. The next start has each node's configured state."""
        self._stop_daemons()
        self.kill()
        shutil.rmtree(self.directory / "state")

    def run(self, program, *args, **options):
        return run_program(program, *args, env=self.env, cwd=self.directory, **options)

    # Nodes

    def get_states(self):
        """Each node's state and reason, as sinfo shows them."""
        rows = self.run("sinfo", "-h", "-N", "-o", "%N|%T|%E").stdout.splitlines()
        return {name: (state, reason) for name, state, reason in (row.split("|", 2) for row in rows)}

    def get_reason(self, name):
        return self.get_states()[name][1]

    def update(self, name, **settings):
        self.run("scontrol", "update", f"NodeName={name}", *(f"{k}={v}" for k, v in settings.items()))

    def cordon(self, name, reason="disk swap"):
        self.update(name, State="DRAIN", Reason=reason)

    def uncordon(self, name):
        self.update(name, State="UNDRAIN")

    def list_cordoned(self):
        return {name for name, (state, _) in self.get_states().items() if state.startswith("drain")}

    # Jobs

    def add_job(self, name, on, *, gpus=8, requeue=True):
        """Start a batch job on the nodes `on`, and return its id once it is running."""
        self.start_daemons(*on)
        flags = [f"--job-name={name}", f"--nodelist={','.join(on)}", f"--nodes={len(on)}"]
        flags += [f"--gres=gpu:{gpus}"] if gpus else []
        return self.submit(*flags, "--requeue" if requeue else "--no-requeue")

    def submit(self, *flags, tasks=1):
        """Run `sbatch` with `flags`, and wait until `tasks` copies of its script have started."""
        marker_directory = Path(tempfile.mkdtemp(dir=self.directory))
        script = f"--wrap=touch {marker_directory}/$SLURM_JOB_ID; exec sleep 300"
        job = self.run(
            "sbatch", "--parsable", "--mem=100", "--output=/dev/null", *flags, script
        ).stdout.strip()
        wait_until(lambda: len(list(marker_directory.iterdir())) == tasks, description=f"job {job} to run")
        return job

    def list_jobs(self):
        """Each job's state, by id."""
        return dict(row.split() for row in self.run("squeue", "-h", "-tall", "-o%A %T").stdout.splitlines())

    def start_daemons(self, *names, has_rebooted=False):
        for name in (new := [name for name in names if name not in self._daemons]):
            shutil.rmtree(spool := self.directory / f"spool-{name}", ignore_errors=True)
            spool.mkdir()
            command = [require_program("slurmd"), "-D", "-N", name, *["-b"] * has_rebooted]
            self._daemons[name] = Process(
                f"slurmd-{name}", command, directory=self.directory, env=self.env
            ).start()
        show = ("scontrol", "show", "node", ",".join(new))
        wait_until(
            lambda: not new or "SlurmdStartTime=None" not in self.run(*show).stdout, description="slurmd"
        )

    def stop_daemon(self, name):
        self._daemons.pop(name).close()

    def _stop_daemons(self):
        if self._daemons:
            # A job leaves its daemon's process group, so Slurm itself has to end it.
            self.resume() if self.alive else self.start()
            self.run("scancel", f"--user={USER}")
            wait_until(lambda: not self.run("squeue", "-h").stdout, description="the jobs to end")
        for name in list(self._daemons):
            self.stop_daemon(name)

    # slurmrestd

    @cached_property
    def restd(self):
        """The running slurmrestd."""
        return self._extras.enter_context(Slurmrestd(self))

    @cached_property
    def rest_config(self):
        """The `slurm:` block for a slurmrestd that can drain nodes."""
        if self.restd.updates_nodes:
            return self.restd.config
        return self.restd.config | {"url": self._extras.enter_context(serve_node_updates(self)).url}

    def issue_token(self, lifespan=86400):
        issued = self.run("scontrol", "token", f"username={USER}", f"lifespan={lifespan}").stdout
        return issued.strip().removeprefix("SLURM_JWT=")


@pytest.fixture(scope="session")
def slurm_server():
    """Twelve GPU nodes, four per rack, and two CPU nodes. Call `start` before use, and `reset` afterwards."""
    with closing(Slurm()) as server:
        yield server


@pytest.fixture
def slurm(slurm_server):
    yield slurm_server.start()
    slurm_server.reset()
