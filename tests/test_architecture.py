"""The order of imports, and the contract that keeps each model in one file."""

import ast

import pytest

from spanqa import UserError
from spanqa.commands.train import parse_train_args
from spanqa.models import PRESETS
from tests.helpers import ROOT, python, train

PACKAGE = ROOT / "spanqa"
# Each may import only those before it.
ORDER = [
    *("errors", "signals", "layers", "util", "args", "devices", "data", "documents", "models"),
    *("runs", "inference", "evaluation", "web", "training", "commands"),
]


def list_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if importer.startswith("__"):
            continue
        allowed = ["layers"] if importer == "layers" else ORDER[: ORDER.index(importer) + 1]
        for package, *modules in list_imports(path):
            assert package != "spanqa" or not modules or modules[0] in allowed, (path, modules)


def test_only_hub_models_and_table_1_import_an_architecture():
    architectures = [
        ["spanqa", "models", name] for name in ("hybrid", "dcn", "fast", "transformer")
    ]
    importers = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if path.parent.name != "models"
        and any(module in architectures for module in list_imports(path))
    }
    expected = {"runs/hub.py", "training/ablation.py", "commands/ablation.py"}
    assert importers == expected


def test_documents_need_neither_torch_nor_spacy():
    result = python("-X importtime -m spanqa.documents.library")
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "spanqa.documents.readers" in modules and not modules & {"torch", "spacy"}


@pytest.mark.parametrize(
    ("preset", "flag", "other_flag"),
    [
        ("paper", "--char_dim", "--pool_size"),
        ("fast", "--word_drop_prob", "--char_dim"),
        ("dcn", "--pool_size", "--num_heads"),
        ("transformer", "--encoder", "--hidden_size"),
    ],
)
def test_a_preset_has_only_its_own_model_s_flags(preset, flag, other_flag, capsys):
    with pytest.raises(SystemExit):
        parse_train_args(["--preset", preset, "--help"])
    words = capsys.readouterr().out.split()
    assert flag in words and other_flag not in words
    with pytest.raises(UserError, match=f"Unrecognized.*{other_flag}"):
        parse_train_args(["-n", "a", "--preset", preset, other_flag, "7"])


def test_fine_tuning_takes_the_loaded_architecture_s_recipe(data_dir, tmp_path):
    run = train(data_dir, tmp_path, "--preset dcn-baseline --max_steps 1")
    args = parse_train_args(["-n", "a", "--load_path", str(run)])
    assert args.training == PRESETS["dcn"].training and args.model.dcn_decoder == "baseline"
