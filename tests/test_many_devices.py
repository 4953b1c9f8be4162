"""torchrun with two gloo processes on loopback, and seeds side by side."""

import os
import socket
import sys

import pytest
import torch

from spanqa.errors import UserError
from spanqa.training.sweep import run_concurrently
from tests.helpers import TINY, evaluations, python, train, training_state

# Stops the second process alone, after its fourth step.
INTERRUPTED = """
import os, signal
from spanqa.commands import main
from spanqa.training.step import TrainStep

original = TrainStep.run
def train_step(self, pieces, step, *more):
    if step == 3 and self.distributed.rank == 1:
        os.kill(os.getpid(), signal.SIGTERM)
    return original(self, pieces, step, *more)
TrainStep.run = train_step
main("train")
"""


def torchrun(script, data_dir, save_dir, name, flags):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port}"
    )
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": "."}
    return python(
        launcher,
        script,
        "-n",
        name,
        "--data_dir",
        data_dir,
        "--save_dir",
        save_dir,
        TINY,
        flags,
        env=environment,
    )


def test_two_processes_match_one_at_the_same_global_batch(data_dir, tmp_path):
    # 81 examples in batches of 16 leave one over, so in one step a process is dealt nothing.
    flags = "--drop_prob 0 --layer_drop_prob 0 --num_epochs 2 --eval_steps 81"
    alone = train(data_dir, tmp_path, flags, "alone")
    result = torchrun("train.py", data_dir, tmp_path, "pair", flags)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Run: ") == 1

    [pair] = tmp_path.glob("train/pair-*")
    assert len(list(pair.glob("events.*"))) == 1
    assert evaluations(pair, "total") == [27, 27]
    assert evaluations(pair, "examples") == [81, 162]
    assert evaluations(pair, "NLL") == pytest.approx(evaluations(alone, "NLL"), abs=1e-3)
    actual, expected = (
        {k: v for k, v in training_state(run).items() if "random" not in k} for run in (pair, alone)
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_two_processes_stop_together_and_resume_exactly(data_dir, tmp_path):
    flags, script = "--max_steps 8 --resume", tmp_path / "interrupted.py"
    script.write_text(INTERRUPTED)
    assert torchrun("train.py", data_dir, tmp_path, "unbroken", flags).returncode == 0
    assert (
        "Stopped and saved at step 4"
        in torchrun(script, data_dir, tmp_path, "broken", flags).stderr
    )
    assert "Resuming at step 4" in torchrun("train.py", data_dir, tmp_path, "broken", flags).stderr
    actual, expected = (
        training_state(tmp_path / f"train/{name}-01") for name in ("broken", "unbroken")
    )
    # The order of a sum over two processes cannot matter, so even this is exact.
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


# Holds its GPU's directory, which fails if another has it, until both GPUs have been used.
CLAIM = """
import os, pathlib, sys, time
root, gpu = pathlib.Path(sys.argv[1]), os.environ["CUDA_VISIBLE_DEVICES"]
(root / gpu).mkdir()
(root / f"used-{gpu}-{sys.argv[2]}").touch()
for _ in range(3000):
    if len({path.name[5] for path in root.glob("used-*")}) == 2:
        sys.exit((root / gpu).rmdir())
    time.sleep(0.01)
sys.exit(1)
"""


def test_seeds_run_side_by_side_one_per_gpu(tmp_path):
    run_concurrently(
        [[sys.executable, "-c", CLAIM, tmp_path, str(seed)] for seed in range(5)], ["3", "5"]
    )
    assert sorted(path.name[-1] for path in tmp_path.iterdir()) == list("01234")


def test_a_failed_seed_stops_the_rest(tmp_path):
    commands = [[sys.executable, "-c", "exit(1)"], [sys.executable, "-m", "venv", tmp_path]]
    with pytest.raises(UserError, match="did not finish"):
        run_concurrently(commands, [])
    assert not list(tmp_path.iterdir())
