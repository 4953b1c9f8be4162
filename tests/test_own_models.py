"""--model_file, edited models, and the parts as a student imports them."""

import runpy

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spanqa import Features, Reader, UserError, load_run
from spanqa.models import ARCHITECTURES, BiDAF
from tests.helpers import (
    MILL,
    ROOT,
    SMALL_BATCHES,
    WHO_BUILT,
    evaluations,
    load_json,
    python,
    spanqa,
)

EXAMPLE = ROOT / "examples/own_model.py"


def train_file(path, data_dir, save_dir, *flags, name="own"):
    directories = "--data_dir", data_dir, "--save_dir", save_dir
    tiny = f"-n {name} --max_steps 3 --hidden_size 8 {SMALL_BATCHES}"
    spanqa("train", "--model_file", path, tiny, *directories, *flags)
    return max((save_dir / "train").glob(f"{name}-*"))


def edit_example(directory, old, new):
    assert old in EXAMPLE.read_text()
    (directory / "edited.py").write_text(EXAMPLE.read_text().replace(old, new))
    return directory / "edited.py"


@pytest.fixture(scope="module")
def own_run(data_dir, tmp_path_factory):
    return train_file(EXAMPLE, data_dir, tmp_path_factory.mktemp("own"), "--answerable_weight 2")


def test_an_auxiliary_loss_is_trained_on_and_has_its_own_curve(own_run):
    events = EventAccumulator(str(own_run)).Reload()
    total, nll, auxiliary = (
        events.Scalars(f"train/{name}")[0].value for name in ("loss", "NLL", "answerable_loss")
    )
    assert total == pytest.approx(nll + auxiliary) and auxiliary > 0.5
    assert (
        b"answerable_weight"
        in events.SummaryMetadata("_hparams_/session_start_info").plugin_data.content
    )


def test_every_command_needs_the_file_again_and_takes_it(own_run, data_dir, tmp_path):
    directories = "-n a --data_dir", data_dir, "--save_dir", tmp_path
    commands = {
        "test": ("--load_path", own_run, *directories),
        "ensemble": ("--load_paths bundled", own_run, *directories),
        "export": ("--load_path", own_run, "--out", tmp_path / "own.spanqa"),
        "train": ("--resume -n own --save_dir", own_run.parent.parent),
    }
    for command, flags in commands.items():
        del ARCHITECTURES["own"]
        with pytest.raises(UserError, match=r"--model_file \S*own_model\.py"):
            spanqa(command, *flags)
        spanqa(command, *flags, "--model_file", EXAMPLE)
    [expected] = evaluations(own_run, "NLL")
    assert load_json(tmp_path / "test/a-01/metrics.json")["NLL"] == pytest.approx(expected)
    del ARCHITECTURES["own"]
    reader = Reader.load(tmp_path / "own.spanqa", model_file=str(EXAMPLE), threshold=-99)
    assert reader.ask(WHO_BUILT, MILL)


def test_an_edited_model_is_named_as_such_and_can_warm_start(own_run, data_dir, tmp_path, caplog):
    old = "self.pointers, self.answerable = nn.Linear(2 * hidden, 2)"
    new = "self.extra = nn.Linear(1, 1, False)\n        " + old.replace("2)", "2, False)")
    edited = edit_example(tmp_path, old, new)
    differences = r"Only in the model \(1\): extra.weight.*stored weights \(1\): pointers.bias"
    with pytest.raises(UserError, match=differences):
        Reader.load(own_run, model_file=edited)
    run = train_file(edited, data_dir, tmp_path, "--load_path", own_run)
    assert "extra.weight" in caplog.text
    # The pointers' bias cancels in the softmax, so the matching weights give the same model.
    assert evaluations(run, "NLL")[0] == pytest.approx(evaluations(own_run, "NLL")[0], abs=1e-4)
    train_file(edited, data_dir, tmp_path, "--hidden_size 9 --load_path", run)
    assert "pointers.weight is [2, 16] and the model's [2, 18]" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('= "own"', '= "fast"', "no built-in model has"),
        ("config_class = OwnConfig", "pass", "defines no subclass"),
        ("answerable_weight", "lr", "has a --lr already"),
        (
            "models.Output(start, end, auxiliary_losses=losses)",
            "start, end",
            "an Output, not tuple",
        ),
        ("Output(start,", "Output(start.exp(),", "start as log-probabilities"),
        ("mask[:, None])", "torch.ones_like(mask[:, None]))", "sum to 1 over"),
        ("Output(start, end", "Output(start, end[:, 1:]", r"end as \(batch, length\)"),
        (', reduction="none"', "", r"the loss answerable as \(batch,\)"),
    ],
)
def test_a_breach_of_the_contract_is_named(data_dir, tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        train_file(edit_example(tmp_path, old, new), data_dir, tmp_path)


def test_the_starter_s_imports_work_in_a_clone():
    script = (
        "from models import BiDAF; from layers import BiDAFAttention, Highway; import torch; "
        "from util import masked_softmax; "
        "print(masked_softmax(torch.ones(3), torch.tensor([1, 1, 0]), log_softmax=True).exp())"
    )
    assert python("-", input=script).stdout == "tensor([0.5000, 0.5000, 0.0000])\n"


def test_bidaf_takes_the_starter_s_arguments_and_ignores_padding():
    model = BiDAF(word_vectors=torch.randn(9, 6), hidden_size=4, drop_prob=0.2).eval()
    context, question = torch.tensor([[1, 5, 7, 2], [1, 3, 0, 0]]), torch.tensor([[1, 4], [1, 0]])
    start, end = model(context, question)
    assert end.exp().sum(1).tolist() == pytest.approx([1, 1])
    torch.testing.assert_close(start[1:, :2], model(context[1:, :2], question[1:, :1])[0])


def test_the_notebook_runs_and_its_objects_are_readable(data_dir, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(data_dir)
    runpy.run_path(str(ROOT / "examples/notebook.py"))
    assert (tmp_path / "attention.png").stat().st_size > 5000
    assert capsys.readouterr().out.startswith("Features(27 questions, 18 answerable")
    examples = list(Features.load("data", "dev"))
    assert len(examples) == 27 and len(repr(load_run("bundled"))) < 2000
    assert all(e.context.startswith(a.text, a.start) for e in examples for a in e.answers)
