"""Choosing a device and a precision, and explaining a GPU that PyTorch cannot use."""

import logging
import os
import re
import subprocess
import warnings

import torch

from spanqa.args import DeviceName, Precision
from spanqa.errors import require

log = logging.getLogger(__name__)

# The oldest driver for each CUDA build, from the CUDA Toolkit's release notes.
CUDA_12_DRIVER, CUDA_13_DRIVER = 525, 580
# The CUDA 13 builds start at Turing. The CUDA 12.6 builds end before Blackwell.
TURING, BLACKWELL = (7, 5), (10, 0)
# PyTorch 2.15 and later have no CUDA 12 build, so the command names the tested version.
INSTALL_COMMAND = (
    "pip install --force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl/"
)

Capability = tuple[int, int]


def choose_device(name: DeviceName, allow_fallback: bool = True) -> torch.device:
    """allow_fallback: whether auto may mean the CPU although an unusable GPU is present."""
    if name == "cpu":
        return torch.device("cpu")
    with warnings.catch_warnings(action="ignore"):  # diagnose_gpu says it in one line.
        if torch.cuda.is_available() and has_kernels(torch.cuda.get_device_capability()):
            return torch.device("cuda")
    problem = diagnose_gpu()
    must_stop = name == "cuda" or (problem and not allow_fallback)
    cause = problem or "PyTorch finds no CUDA device."
    require(not must_stop, f"{cause} To run without a GPU, use --device cpu.")
    if problem:
        log.warning(f"Using the CPU. {problem}")
    return torch.device("cpu")


def has_kernels(capability: Capability) -> bool:
    """Machine code (sm_) runs on later minor versions, and PTX (compute_) on any later version."""
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not targets or any(  # A ROCm build lists none.
        (int(major), int(minor)) <= capability and (kind != "sm" or int(major) == capability[0])
        for kind, major, minor in targets
    )


def diagnose_gpu() -> str | None:
    """Why PyTorch cannot use the NVIDIA GPU, and the remedy. None if no GPU is visible."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        output = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    if "version mismatch" in output:
        return "The loaded NVIDIA driver does not match its libraries. Restart the machine."
    if "not a valid field" in output:  # It predates compute_cap.
        return f"The NVIDIA driver is too old. Update it to version {CUDA_13_DRIVER} or later."
    match = re.match(r"(.+), (\d+)\.(\d+), (\d+)", output)
    if not match:
        return None
    capability, driver = (int(match[2]), int(match[3])), int(match[4])
    prefix = f"PyTorch {torch.__version__} cannot use the {match[1]} with driver {driver}"
    minimum_driver = CUDA_13_DRIVER if capability >= BLACKWELL else CUDA_12_DRIVER
    if driver < minimum_driver:
        return f"{prefix}. Update the driver to version {minimum_driver} or later."

    if torch.version.cuda is None:
        cause = "it is a CPU-only build"
    elif torch.cuda.is_available():
        cause = f"it has no kernels for compute capability {match[2]}.{match[3]}"
    elif driver < CUDA_13_DRIVER and not torch.version.cuda.startswith("12."):
        cause = f"it is built for CUDA {torch.version.cuda}, which needs a newer driver"
    else:
        return f"{prefix}: CUDA failed to start. Check CUDA_VISIBLE_DEVICES and nvidia-smi."
    build = "cu130" if capability >= TURING and driver >= CUDA_13_DRIVER else "cu126"
    return f'{prefix}: {cause}. Run "{INSTALL_COMMAND}{build}".'


def use_bf16(precision: Precision, device: torch.device) -> bool:
    """Choose bf16 only where the hardware computes it: emulated, it is slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
