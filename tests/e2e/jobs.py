"""Starts apcc's processes as each launcher would, and watches them from outside."""

import json
import os
import signal
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from tools.reference.program import APCC

# Only ends a test that would otherwise hang.
PATIENCE_SECONDS = 120
_MARK = "APCC_TEST_JOB"
# A test may move APCC_CACHE, and env.sh would then install MPICH again.
_OWN_VARIABLES = dict(os.environ)


@cache
def mpiexec():
    script = Path(__file__).parents[2] / "tools/env.sh"
    folder = subprocess.check_output([script, "mpi"], text=True, env=_OWN_VARIABLES)
    return Path(folder.strip()) / "bin/mpiexec"


def run(plan, data, *flags):
    return [APCC, "run", plan, "--data", data, "--json", *flags]


def under_mpiexec(*commands):
    """One rank for each command."""
    return [mpiexec(), *[word for command in commands for word in (":", "-n", 1, *command)][1:]]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


class Job:
    """Some commands with all their descendants, which a mark in the environment tells."""

    def __init__(self, folder):
        self.mark = uuid.uuid4().hex
        self.out, self.err = folder / f"{self.mark}.out", folder / f"{self.mark}.err"
        self.started = []
        # Bound but not listening, so that only a rank can take the port over.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.port = self.reservation.getsockname()[1]

    def start(self, command, stdout=None, **variables):
        variables = {name: str(value) for name, value in variables.items()}
        with self.out.open("a") as out, self.err.open("a") as err:
            process = subprocess.Popen(
                [str(word) for word in command],
                env={**os.environ, _MARK: self.mark, **variables},
                stdin=subprocess.DEVNULL,
                stdout=stdout or out,
                stderr=err,
                start_new_session=True,
            )
        self.started.append(process)
        return self

    def start_srun_task(self, command, rank, size, **variables):
        return self.start(
            command,
            SLURM_JOB_ID=77,
            SLURM_STEP_ID=0,
            SLURM_STEP_NUM_NODES=1,
            SLURM_STEP_NUM_TASKS=size,
            SLURM_PROCID=rank,
            SLURM_LOCALID=rank,
            MASTER_PORT=self.port,
            **variables,
        )

    def processes(self):
        """The environment of each one that is alive, by its id."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                entries = (folder / "environ").read_bytes().decode(errors="replace").split("\0")
                if f"{_MARK}={self.mark}" in entries:
                    found[int(folder.name)] = entries
        return found

    def process_of(self, rank):
        settings = {f"{name}={rank}" for name in ("APCC_RANK", "PMI_RANK", "SLURM_PROCID", "RANK")}
        for pid, entries in self.processes().items():
            with suppress(OSError):
                if settings & set(entries) and Path(f"/proc/{pid}/comm").read_text() == "apcc\n":
                    return pid
        return None

    def losses(self):
        lines = self.out.read_text().splitlines()
        return [json.loads(line)["loss"] for line in lines if line.startswith("{")]

    def await_steps(self):
        """Until the ranks have stepped for some heartbeats."""

        def has_printed():
            assert all(process.poll() is None for process in self.started), self.err.read_text()
            return self.out.stat().st_size > 0

        wait_until(has_printed)
        time.sleep(0.5)
        return self

    def finish(self):
        """Waits until no process is left. Returns the commands' exit statuses, and their errors."""
        statuses = [process.wait(PATIENCE_SECONDS) for process in self.started]
        wait_until(lambda: not self.processes())
        return statuses, self.err.read_text()

    def succeed(self):
        statuses, errors = self.finish()
        assert not any(statuses), errors
        return self

    def fail(self, status=None):
        statuses, errors = self.finish()
        assert all(statuses), errors
        assert status is None or set(statuses) == {status}, errors
        return errors

    def close(self):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.started:
            process.wait()
        self.reservation.close()


def listening_addresses(pid):
    """The (address in hex, port) of each TCP socket on which the process listens."""
    links = set()
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            links.add(str(entry.readlink()))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    bound = [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links]
    return [(address, int(port, 16)) for address, port in bound]
