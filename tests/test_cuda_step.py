"""What a CUDA graph needs of a step, checked without a GPU. The last tests need one."""

import random
from dataclasses import replace
from importlib import import_module

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from benchmarks.gpu_checks import run_checks
from spanqa.data.features import FEATURES_SERIALIZER, Features, get_features_path
from spanqa.models import PRESETS
from spanqa.training.cuda_graphs import GraphedFunction, get_host_random_state
from spanqa.training.distributed import DistributedContext
from spanqa.training.step import TrainStep
from tests.helpers import evaluations, model_and_batches, train, with_random_tags

META = torch.device("meta")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


class OperationRecorder(TorchDispatchMode):
    """Records what a graph would freeze: each operation, its shapes and its Python arguments."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        shapes = tree_map_only(torch.Tensor, lambda x: (*x.shape, x.device), (arguments, options))
        if operation.namespace == "aten":
            self.operations.append((operation, repr(shapes)))
        if "_fused_adam" in str(operation):  # It works in place, and has no meta kernel.
            return None
        return operation(*arguments, **options or {})


@pytest.mark.parametrize(
    "name", [name for name in PRESETS if not PRESETS[name].model.get_pretrained_name()]
)
def test_a_step_reads_no_value_and_repeats_the_same_operations(name, examples, monkeypatch):
    """Meta tensors have no values, so reading one raises. Layers treat them as they do CUDA's."""
    preset = PRESETS[name]
    model, batch_of = model_and_batches(replace(preset.model, hidden_size=8), examples)
    # The meta device supports neither fused optimisers nor autocast.
    adam = import_module("torch.optim.adam")
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda *_: None)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
    train_step, recordings = (
        TrainStep(model, preset.training, DistributedContext(META), bf16=False),
        [],
    )

    def record(function):
        def run_recorded(*arguments):
            with OperationRecorder() as recorder:
                result = function(*arguments)
            recordings[-1] += recorder.operations
            return result

        return run_recorded

    train_step.backward, train_step.update = record(train_step.backward), record(train_step.update)
    random_state = get_host_random_state()
    for step in range(3):  # The first creates the optimiser's state.
        recordings.append([])
        train_step.run([batch_of(1, 2).to(META)], step, 0.1 * step, 1 / (1 + step))
    assert len(recordings[1]) > 100 and recordings[1] == recordings[2]
    assert get_host_random_state() == random_state


@needs_cuda
def test_cuda_agrees_with_the_cpu_and_graphs_with_eager_steps(data_dir, tmp_path):
    (tmp_path / "vectors.npz").symlink_to(data_dir / "vectors.npz")
    with get_features_path(tmp_path, "dev").open("wb") as file:
        FEATURES_SERIALIZER.write(file, with_random_tags(Features.load(data_dir, "dev")))
    assert [check for check in run_checks(tmp_path, torch.device("cuda")) if not check.passed] == []


@needs_cuda
@pytest.mark.parametrize(
    ("function", "is_capturable"),
    [
        (lambda x: 2 * x, True),
        (lambda x: x + x.item(), False),
        (lambda x: 2 * x + 0 * random.random(), False),
        (lambda x: 2 * x + 0 * torch.rand(()), False),
    ],
)
def test_a_function_that_a_graph_would_break_stays_eager(function, is_capturable):
    graphed = GraphedFunction(function)
    results = [graphed(torch.tensor([value], device="cuda")).item() for value in (1.0, 2.0, 3.0)]
    assert results == [2, 4, 6] and graphed.is_capturable == is_capturable


@needs_cuda
@pytest.mark.parametrize("optimizer", ["adadelta", "muon"])
def test_a_resumed_run_with_graphs_matches_an_eager_one(data_dir, tmp_path, monkeypatch, optimizer):
    flags = f"--device cuda --optimizer {optimizer} --max_steps 20 --eval_steps 160 --resume"
    flags += " --cuda_graphs True"
    eager = train(data_dir, tmp_path, f"{flags} --cuda_graphs False", "eager")
    original = TrainStep.run

    def crash_at_step_15(train_step, micro_batches, step, *more):
        return 1 / 0 if step == 15 else original(train_step, micro_batches, step, *more)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TrainStep, "run", crash_at_step_15)
        train(data_dir, tmp_path, flags)
    resumed = train(data_dir, tmp_path, flags)
    assert evaluations(resumed, "NLL") == pytest.approx(evaluations(eager, "NLL"), abs=2e-3)
