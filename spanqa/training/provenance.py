"""How, where and from which code a run was started."""

import hashlib
import platform
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import torch

import spanqa
from spanqa.args import TrainArgs
from spanqa.devices import use_bf16
from spanqa.training.distributed import DistributedContext


def describe_launch(args: TrainArgs, distributed: DistributedContext) -> dict[str, Any]:
    """The "launch" record of settings.json. --config and --resume read its "flags"."""
    device, sources = distributed.device, b"".join(map(Path.read_bytes, args.model_file))
    return {
        "command": shlex.join(["spanqa", "train", *args.argv]),
        "flags": {
            "preset": args.preset,
            "data_dir": str(args.data_dir),
            "load_path": args.load_path and str(args.load_path),
            "teacher": list(map(str, args.teacher)),
            "precision": args.precision,
            "cuda_graphs": args.cuda_graphs,
        },
        "versions": {
            "spanqa": spanqa.__version__,
            "torch": torch.__version__,
            "python": platform.python_version(),
        },
        "git_commit": get_git_commit(Path(spanqa.__file__)),
        "model_file": list(map(str, args.model_file)),  # Never run unless it is named again.
        "model_file_git_commit": next(map(get_git_commit, args.model_file), None),
        "model_file_sha256": hashlib.sha256(sources).hexdigest() if sources else None,
        "hardware": {
            "cpu": get_cpu_name(),
            "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
            "processes": distributed.size,
            "threads": torch.get_num_threads(),
            "bf16": use_bf16(args.precision, device),
        },
    }


def get_git_commit(path: Path) -> str | None:
    """Of the repository that tracks the file, with -dirty if it has uncommitted changes."""
    git = ["git", "-C", str(path.parent)]
    options: dict[str, Any] = {"stderr": subprocess.DEVNULL, "text": True, "timeout": 30}
    try:
        subprocess.check_output([*git, "ls-files", "--error-unmatch", "--", path.name], **options)
        describe = ["describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.check_output([*git, *describe], **options).strip()
    except (OSError, subprocess.SubprocessError):
        return None


def get_cpu_name() -> str:
    """On Linux, platform.processor gives only the instruction set."""
    cpu_info = Path("/proc/cpuinfo")
    match = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    return match[1] if match else platform.processor()
