"""One step: the optimiser, clipping, the average and the schedule."""

import copy
import time
from dataclasses import replace

import pytest
import torch
from torch import nn

from benchmarks.plain_training import PlainTrainStep
from spanqa.args import TrainingConfig
from spanqa.models.hybrid import HybridConfig
from spanqa.training.distributed import DistributedContext
from spanqa.training.optimizers import get_learning_rate
from spanqa.training.step import TrainStep
from tests.helpers import CPU, model_and_batches

SMALL = HybridConfig(
    hidden_size=8, char_dim=4, char_channels=6, num_heads=2, drop_prob=0, layer_drop_prob=0
)
every_optimizer = pytest.mark.parametrize("optimizer", ["adadelta", "adam", "adamw", "muon"])


@pytest.mark.parametrize("max_grad_norm", [0.1, 1000])
def test_steps_in_micro_batches_equal_textbook_steps(examples, max_grad_norm):
    settings = TrainingConfig(max_grad_norm=max_grad_norm, ema_decay=0.2, l2_wd=0.01)
    model, batch_of = model_and_batches(SMALL, examples)
    plain = PlainTrainStep(copy.deepcopy(model), settings, CPU)
    train_step = TrainStep(model, settings, DistributedContext(CPU), bf16=False)
    for step in range(4):
        loss, _ = train_step.run([batch_of(0, 1, 2), batch_of(3)], step, 0.5, 1 / 4)
        assert loss == pytest.approx(plain.run(batch_of(0, 1, 2, 3), step, 0.5), rel=1e-4)
    torch.testing.assert_close(model.state_dict(), plain.model.state_dict(), atol=1e-4, rtol=0)
    torch.testing.assert_close(train_step.ema.model.state_dict(), plain.averages, atol=1e-4, rtol=0)


@pytest.mark.parametrize("layer", [nn.Identity(), nn.Dropout(0.3), nn.BatchNorm1d(1)])
def test_the_timing_of_threads_does_not_change_the_result(examples, layer):
    def train_two_steps(slow_size, seed=0):
        torch.manual_seed(0)
        model, batch_of = model_and_batches(
            replace(SMALL, drop_prob=0.3, layer_drop_prob=0.5), examples
        )
        model.layer = copy.deepcopy(layer)
        model.embedder.highway.register_forward_hook(
            lambda _, inputs, states: model.layer(states.view(1, 1, -1)).view_as(states)
        )
        train_step = TrainStep(model, TrainingConfig(), DistributedContext(CPU), bf16=False)
        model.register_forward_pre_hook(
            lambda _, inputs: time.sleep(0.2 * (len(inputs[0].spans) == slow_size))
        )
        torch.manual_seed(seed)
        for step in range(2):
            train_step.run([batch_of(0), batch_of(1, 2), batch_of(0, 2, 3)], step, 0.5, 1 / 6)
        # Without such a layer the forward passes overlap too.
        assert train_step.threaded_backward.mutates_shared_state != isinstance(layer, nn.Identity)
        return torch.cat([tensor.flatten() for tensor in model.state_dict().values()])

    threads, expected = torch.get_num_threads(), train_two_steps(slow_size=1)
    assert torch.equal(train_two_steps(slow_size=2), expected)
    assert not torch.equal(train_two_steps(slow_size=1, seed=1), expected)
    assert torch.get_num_threads() == threads


def test_threads_do_not_share_autocast_s_weight_cache(examples):
    model, batch_of = model_and_batches(SMALL, examples)
    cache_flags = []
    model.register_forward_pre_hook(
        lambda *_: cache_flags.append(torch.is_autocast_cache_enabled())
    )
    train_step = TrainStep(model, TrainingConfig(), DistributedContext(CPU), bf16=False)
    train_step.run([batch_of(0), batch_of(1)], 0, 0.5, 0.5)
    assert cache_flags == [False, False]


@pytest.mark.parametrize("weight", [float("nan"), float("inf")])
@every_optimizer
def test_a_non_finite_gradient_skips_the_whole_update(examples, optimizer, weight):
    model, batch_of = model_and_batches(SMALL, examples)
    settings = TrainingConfig(optimizer=optimizer, l2_wd=0.1)
    train_step, batch = (
        TrainStep(model, settings, DistributedContext(CPU), bf16=False),
        batch_of(0, 1),
    )
    for step in range(2):  # These build up momentum, and a gap between weights and average.
        assert train_step.run([batch], step, 0.01, 0.5).isfinite().all()
    before = copy.deepcopy(train_step.state_dict())
    with torch.random.fork_rng():
        assert train_step.run([batch], 2, 0.01, weight).isnan().all()
    torch.testing.assert_close(train_step.state_dict(), before, atol=0, rtol=0)
    assert train_step.run([batch], 3, 0.01, 0.5).isfinite().all()
    assert not torch.equal(model.attention.weight, before["model/attention.weight"])


@pytest.mark.parametrize("rows", [[(0, 1)], [(0,), (1,)]], ids=["whole", "micro-batches"])
@every_optimizer
def test_frozen_and_unused_parameters_train_and_resume(examples, optimizer, rows):
    model, batch_of = model_and_batches(SMALL, examples)
    model.encoder.requires_grad_(False)
    model.unused = nn.Linear(16, 16)
    before, settings = copy.deepcopy(model), TrainingConfig(optimizer=optimizer, l2_wd=0.1)
    train_step = TrainStep(model, settings, DistributedContext(CPU), bf16=False)
    for step in range(2):
        assert train_step.run([batch_of(*row) for row in rows], step, 0.01, 0.5).isfinite().all()
        train_step.load_state_dict(copy.deepcopy(train_step.state_dict()))
    for trained in (model, train_step.ema.model):
        actual, expected = trained.encoder.state_dict(), before.encoder.state_dict()
        torch.testing.assert_close(actual, expected, atol=0, rtol=0)
        assert not torch.equal(trained.attention.weight, before.attention.weight)


def test_adadelta_keeps_its_rate_and_adamw_warms_up_then_decays():
    assert get_learning_rate(TrainingConfig(), 0, 0.9) == 0.5
    adamw = replace(TrainingConfig(), optimizer="adamw", lr=1.0)
    rates = [get_learning_rate(adamw, step, step / 1000) for step in (0, 49, 99, 300, 650, 1000)]
    assert rates == pytest.approx([0.01, 0.5, 1, 1, 0.5, 0])
