"""Choosing a device, with a mock nvidia-smi and mock PyTorch builds."""

import pytest
import torch

from spanqa import UserError
from spanqa.devices import INSTALL_COMMAND, choose_device
from tests.helpers import ROOT, spanqa

CUDA_13_TARGETS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def mock_machine(tmp_path, monkeypatch):
    def configure(smi_output, cuda_version="13.0", capability=None):
        """capability: None if CUDA fails to start."""
        script = tmp_path / "nvidia-smi"
        script.write_text(f"#!/bin/sh\necho '{smi_output}'\n")
        script.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda_version)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13_TARGETS)

    return configure


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (("Tesla P100, 6.0, 580.65", "13.0", (6, 0)), "P100.*no kernels.*6.0.*whl/cu126"),
        (("Tesla V100, 7.0, 580.65", "13.0", (7, 0)), "V100.*no kernels.*whl/cu126"),
        (("Tesla T4, 7.5, 550.54.15",), "needs a newer driver.*whl/cu126"),
        (("RTX 4070, 8.9, 581.29", None), "CPU-only build.*whl/cu130"),
        (("RTX 5090, 12.0, 570.86",), "Update the driver to version 580"),
        (("RTX 3090, 8.6, 515.43",), "Update the driver to version 525"),
        (("A100, 8.0, 580.65",), "CUDA failed to start"),
        (("Failed to initialize NVML: Driver/library version mismatch",), "Restart"),
        (('Field "compute_cap" is not a valid field to query.',), "driver is too old"),
    ],
)
def test_an_unusable_gpu_stops_training_with_the_cause(mock_machine, caplog, machine, message):
    mock_machine(*machine)
    with pytest.raises(UserError, match=f"{message}.*--device cpu"):
        spanqa("train", "-n run")
    assert choose_device("cpu").type == "cpu" and not caplog.text
    assert choose_device("auto").type == "cpu" and "Using the CPU" in caplog.text


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 0)])
def test_a_supported_gpu_is_chosen(mock_machine, capability):
    mock_machine("", capability=capability)
    assert choose_device("auto").type == "cuda"


@pytest.mark.parametrize("smi_output", ["No devices were found", "Tesla T4, 7.5, 550.54"])
def test_an_absent_or_hidden_gpu_means_the_cpu(mock_machine, monkeypatch, smi_output):
    mock_machine(smi_output)
    if "T4" in smi_output:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto", allow_fallback=False).type == "cpu"
    with pytest.raises(UserError, match="finds no CUDA device"):
        choose_device("cuda")


def test_the_install_command_names_the_tested_version():
    [pin] = [line for line in (ROOT / "requirements.txt").read_text().split() if "torch==" in line]
    assert pin in INSTALL_COMMAND.split()
