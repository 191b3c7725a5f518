"""Choosing a device, and running out of memory. Cards are mimicked here; test_cuda.py needs a real one."""

import logging
import os
import sys
from pathlib import Path

import dask
import numpy as np
import pytest
import torch
from dask.system import cpu_count
from distributed import LocalCluster

import flowsurv
from flowsurv import FlowSurvError
from flowsurv.cli.main import main
from flowsurv.cluster import run_all
from flowsurv.runtime import device, startup
from flowsurv.runtime.jobs import Job
from flowsurv.runtime.memory import OUT_OF_MEMORY, enough_memory
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.encoders import load as encoders

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nFor debugging consider passing…"


@pytest.fixture(autouse=True)
def fresh_choice(monkeypatch):
    monkeypatch.setenv(device.DEVICE_VARIABLE, "auto")
    device._working.cache_clear()
    yield
    device._working.cache_clear()


@pytest.fixture
def machine(monkeypatch):
    def equip(cuda=False, mps=False, fault=None):
        def try_out(name):
            if fault:
                raise RuntimeError(fault)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(device, "_try_out", try_out)

    return equip


@pytest.mark.parametrize(
    ("has", "wanted", "models", "slides"),
    [
        ({}, "auto", "cpu", "cpu"),
        ({"cuda": True}, "auto", "cuda", "cuda"),
        ({"cuda": True}, "CPU", "cpu", "cpu"),
        ({"cuda": True}, "cuda:1", "cuda:1", "cuda:1"),
        ({"mps": True}, "auto", "cpu", "mps"),
    ],
)
def test_the_choice(machine, has, wanted, models, slides):
    machine(**has)
    flowsurv.use_device(wanted)
    assert (str(device.best_device()), str(device.encoder_device())) == (models, slides)


def test_a_card_that_fails_is_passed_over_unless_it_was_asked_for(machine, caplog):
    machine(cuda=True, fault=NO_KERNEL)
    assert device.best_device().type == "cpu" and "CPU" in device.in_use()
    assert caplog.text.count("no kernel image") == 1 and "debugging" not in caplog.text
    flowsurv.use_device("cuda")
    with pytest.raises(FlowSurvError, match="cuda cannot be used"):
        flowsurv.load("simulated")


def test_the_command_names_its_device_and_refuses_one_that_it_lacks(monkeypatch, capsys):
    def run(name):
        line = ["flowsurv", "predict", "simulated", "--genes", str(EXAMPLE / "simulated.csv"), "--device", name]
        monkeypatch.setattr(sys, "argv", line)
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code

    monkeypatch.setattr(startup, "prepare", lambda: None)
    assert not run("cpu") and capsys.readouterr().err.count("Computing on the CPU") == 1
    assert "There is no device 'gpu'" in run("gpu")
    assert "cuda:99 cannot be used" in run("cuda:99") and "--device" in run("cuda:99")


@pytest.mark.parametrize(
    ("kind", "generation", "expected"),
    [
        ("cuda", (8, 0), ["bfloat16", "float16", "bfloat16", "float32"]),
        ("cuda", (7, 5), ["float16", "float16", "float16", "float32"]),
        ("mps", None, ["float16", "float16", "float16", "float32"]),
    ],
)
def test_each_gpu_gets_a_half_precision_that_it_has(machine, monkeypatch, kind, generation, expected):
    machine(**{kind: True})
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: generation)
    names = "hipt", "uni", "uni2", "phikon"
    assert [encoders._dtype(name) for name in names] == [getattr(torch, name) for name in expected]
    monkeypatch.setenv(device.FLOAT32_VARIABLE, "1")
    assert {encoders._dtype(name) for name in names} == {torch.float32}


@pytest.mark.parametrize("allocate", [torch.empty, np.empty, bytearray])
def test_running_out_of_memory_is_one_refusal_in_jobs_and_batches(allocate):
    job = Job("Allocating", lambda _: allocate(2**58), "test")
    job.wait()
    ((_, error),) = run_all(allocate, [2**58])
    assert job.error.note == error.note and error.note.kind == OUT_OF_MEMORY


def test_a_full_gpu_is_not_taken_for_a_damaged_model(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")

    monkeypatch.setattr(torch.nn.Module, "to", full)
    with pytest.raises(FlowSurvError, match="GPU ran out of memory"):
        flowsurv.load("simulated")
    with pytest.raises(RuntimeError, match="shape"), enough_memory():
        torch.ones(3).view(2)


def test_a_dask_worker_uses_its_cores_and_the_clients_device(tmp_path, monkeypatch, caplog):
    def report(_):
        return os.environ["OMP_NUM_THREADS"], torch.get_num_threads(), device.wanted_device()

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path(flowsurv.__file__).parents[1]))
    caplog.set_level(logging.INFO, device.log.name)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),
        LocalCluster(n_workers=1, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster,
    ):
        flowsurv.use_device("cpu")
        ((_, found),) = run_all(report, [0], scheduler=cluster.scheduler_address)
    assert found == ("1", cpu_count(), "cpu") and "A worker on" in caplog.text
