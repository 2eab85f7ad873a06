"""Ranks in processes of their own compute what ranks in one process do, under every launcher."""

import os
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest
import torch
from safetensors.torch import load_file

from tests.e2e import jobs, models
from tests.e2e.problem import MOMENTUM, STEPS
from tools.reference.cli import compile_plan, run_plan
from tools.reference.matching import mismatches
from tools.reference.training import Run, batch_at

CUDA = ("--backend", "cuda")
LOOPBACK = "0100007F"


class Training:
    """A command that trains, and the check that it did so as one process does."""

    def __init__(self, problem, plan, folder):
        self.problem, self.plan, self.weights = problem, plan, folder / "weights.safetensors"

    def command(self, *flags):
        flags = ("--steps", STEPS, "--save-weights", self.weights, *flags)
        return jobs.run(self.plan, self.problem.data_file, *flags)

    def check(self, job):
        actual = Run(losses=job.succeed().losses(), seconds=[], weights=load_file(self.weights))
        assert len(actual.losses) == STEPS
        expected = run_plan(self.plan, self.problem.data_file, STEPS, save_weights=self.weights)
        assert mismatches(actual, expected, self.problem.model) == []


@pytest.fixture
def gpt2_training(gpt2, gpt2_plan, tmp_path):
    return Training(gpt2, gpt2_plan, tmp_path)


@pytest.fixture
def mlp_training(mlp, mlp_plan, tmp_path):
    return Training(mlp, mlp_plan, tmp_path)


@pytest.mark.parametrize("flags", [(), ("--synchronous-sends",)])
def test_gpt2_under_mpiexec(gpt2_training, job, flags):
    gpt2_training.check(job.start([jobs.mpiexec(), "-n", 4, *gpt2_training.command(*flags)]))


def test_the_loss_and_weights_come_from_a_mesh_without_rank_0(two_mesh, job, tmp_path):
    training = Training(two_mesh, tmp_path / "model.plan", tmp_path)
    compile_plan(two_mesh.model_file, training.plan, *models.TWO_MESH_JOB, *MOMENTUM.flags())
    training.check(job.start([jobs.mpiexec(), "-n", 4, *training.command("--synchronous-sends")]))


def test_sharded_outputs_are_written_whole(predicting, job, tmp_path):
    plan, outputs = tmp_path / "model.plan", tmp_path / "outputs.safetensors"
    compile_plan(predicting.model_file, plan, "--mesh", "dp=2,tp=2", "--shard", "predictions=dp,tp")
    command = jobs.run(plan, predicting.data_file, "--steps", 2, "--outputs", outputs)
    job.start([jobs.mpiexec(), "-n", 4, *command]).succeed()
    loss, predictions = predicting.model(**batch_at(predicting.data, predicting.batch, 1))
    torch.testing.assert_close(load_file(outputs), {"loss": loss, "predictions": predictions})


@pytest.fixture
def two_hosts(tmp_path):
    """The start of an mpiexec command for two network namespaces, and a count of their traffic."""
    if not shutil.which("ip"):
        pytest.skip("network namespaces need iproute2's ip")
    prefix = f"apcc-{uuid.uuid4().hex[:8]}-"
    addresses = ["192.0.2.1", "192.0.2.2"]
    first, second = (prefix + address for address in addresses)

    def ip(*words):
        return subprocess.run(["ip", *words], capture_output=True, text=True, check=True).stdout

    def received():
        return int(ip("netns", "exec", first, "cat", "/sys/class/net/link0/statistics/rx_bytes"))

    with ExitStack() as cleanup:
        try:
            for host in (first, second):
                ip("netns", "add", host)
                cleanup.callback(ip, "netns", "delete", host)
            # Rank 0's first interface leads nowhere.
            ip("-n", first, "link", "add", "idle0", "type", "veth", "peer", "name", "idle1")
            peer = ("peer", "name", "link0", "netns", second)
            ip("-n", first, "link", "add", "link0", "type", "veth", *peer)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces: {error.stderr.strip()}")
        links = [(first, "idle0", "198.51.100.1")]
        links += [(prefix + address, "link0", address) for address in addresses]
        for host, link, address in links:
            ip("-n", host, "address", "add", f"{address}/24", "dev", link)
            ip("-n", host, "link", "set", link, "up")
            ip("-n", host, "link", "set", "lo", "up")
        shell = tmp_path / "remote-shell"
        shell.write_text(
            f'#!/bin/sh\nhost=$1; shift\nexec ip netns exec {prefix}$host sh -c "$*"\n'
        )
        shell.chmod(0o755)
        launcher = ["-launcher", "rsh", "-launcher-exec", shell, "-iface", "link0"]
        # Else MPI's libraries would find that the hosts share their memory.
        over_tcp = ["-genv", "UCX_TLS", "tcp", "-genv", "UCX_NET_DEVICES", "link0"]
        over_tcp += ["-genv", "FI_PROVIDER", "tcp", "-genv", "FI_TCP_IFACE", "link0"]
        hosts = ["-hosts", ",".join(addresses), "-ppn", 2]
        yield ["ip", "netns", "exec", first, jobs.mpiexec(), *launcher, *over_tcp, *hosts], received


def test_gpt2_on_two_hosts(gpt2_training, two_hosts, job):
    mpiexec, received = two_hosts
    gpt2_training.check(job.start([*mpiexec, "-n", 4, *gpt2_training.command()]))
    assert received() > STEPS * gpt2_training.weights.stat().st_size / 4


@pytest.mark.usefixtures("doubles")
class TestOnGpus:
    def test_apcc_starts_a_process_for_each(self, mlp_training, job):
        mlp_training.check(job.start(mlp_training.command(*CUDA)))

    def test_too_few_are_refused(self, mlp_training, job):
        errors = job.start(mlp_training.command(*CUDA), APCC_DOUBLES_DEVICES=2).fail(2)
        assert "3 ranks, but this process sees 2 GPUs" in errors

    def test_too_few_can_be_shared(self, mlp_training, job):
        command = mlp_training.command(*CUDA, "--share-gpus", "--no-cuda-graph")
        mlp_training.check(job.start(command, APCC_DOUBLES_DEVICES=2))

    def test_under_mpiexec(self, mlp_training, job):
        mlp_training.check(job.start([jobs.mpiexec(), "-n", 3, *mlp_training.command(*CUDA)]))

    def test_under_torchrun(self, mlp_training, job):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
        torchrun += ["--nproc-per-node=3", "--master-addr=127.0.0.1", "--master-port=0"]
        torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        mlp_training.check(job.start([*torchrun, *mlp_training.command(*CUDA)], APCC_PORT=job.port))

    def test_under_srun_that_shows_each_task_one(self, mlp_training, job):
        for rank in (2, 1, 0):
            job.start_srun_task(mlp_training.command(*CUDA), rank, 3, CUDA_VISIBLE_DEVICES=rank)
        mlp_training.check(job)

    def test_tasks_that_see_the_same_one_are_refused(self, mlp_training, job):
        for rank, gpu in enumerate([4, 5, 5]):
            job.start_srun_task(mlp_training.command(*CUDA), rank, 3, CUDA_VISIBLE_DEVICES=gpu)
        assert job.fail(2).count("ranks 1-2 would all use the GPU") == 3

    def test_a_gpu_must_hold_all_of_its_ranks(self, gpt2_training, job):
        command = gpt2_training.command(*CUDA, "--share-gpus")
        errors = job.start(command, APCC_DOUBLES_DEVICES=1, APCC_DOUBLES_MEMORY_MIB=1).fail(1)
        assert "cannot run ranks 0-3: it needs" in errors

    def test_stray_connections_do_no_harm(self, mlp_training, job):
        job.start_srun_task(mlp_training.command(*CUDA), 0, 3)
        listening = jobs.wait_until(lambda: jobs.listening_addresses(job.started[0].pid))
        assert listening == [(LOOPBACK, job.port)]
        with ExitStack() as strays:
            for words in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\2" + b"\xff" * 8, os.urandom(1000)):
                stray = strays.enter_context(socket.create_connection(("127.0.0.1", job.port)))
                stray.sendall(words)
            for rank in (1, 2):
                job.start_srun_task(mlp_training.command(*CUDA), rank, 3)
            mlp_training.check(job)


def test_a_batch_scripts_variables_start_no_job(mlp_training, job):
    variables = {"SLURM_JOB_ID": 77, "SLURM_PROCID": 0, "SLURM_NTASKS": 3, "RANK": 1}
    mlp_training.check(job.start(mlp_training.command(), **variables))


def test_cpu_ranks_under_torchrun_are_refused(mlp_training, job):
    variables = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 3, "LOCAL_WORLD_SIZE": 3}
    variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": job.port, "APCC_PORT": job.port}
    assert "torchrun" in job.start(mlp_training.command(), **variables).fail(2)


def test_without_a_driver_cuda_is_refused_before_all_else(job, tmp_path):
    # Where there is a driver, it then shows no device.
    command = jobs.run(tmp_path / "no.plan", tmp_path / "no.data", *CUDA)
    assert "NVIDIA's driver" in job.start(command, CUDA_VISIBLE_DEVICES="").fail(2)
