"""sweep and compare."""

import csv
import shutil
import signal
import subprocess
import sys
import time
from statistics import fmean, stdev

import pytest

from spanqa import UserError
from spanqa.evaluation.tables import format_csv, format_latex, format_markdown
from tests.helpers import ROOT, TINY, load_json, python, spanqa, words


def test_a_sweep_trains_the_grid_and_seeds_share_a_row(data_dir, tmp_path, capsys, in_this_process):
    flags = "-n s --grid lr=0.3,0.5 --grid seed=1,2 --max_steps 2", TINY, "--data_dir", data_dir
    spanqa("sweep", *flags, "--save_dir", tmp_path)
    header, _, *rows = [line for line in capsys.readouterr().out.splitlines() if line[0] == "|"]
    assert header.replace("|", "").split()[:4] == ["Run", "lr", "Seeds", "F1"] and len(rows) == 2

    runs = sorted(tmp_path.glob("train/*"))
    assert [run.name for run in runs[1:3]] == ["s-lr0.3-seed2-01", "s-lr0.5-seed1-01"]
    rerun = shutil.copytree(runs[0], tmp_path / "s-lr0.3-seed1-02")
    result = python("-X importtime -m spanqa compare --format csv", *runs, rerun)
    assert " torch\n" not in result.stderr
    row = next(csv.DictReader(result.stdout.splitlines()))
    losses = [load_json(run / "metrics.json")["best"]["NLL"] for run in runs[:2]]
    assert (row["Run"], row["lr"], row["Seeds"]) == ("s-lr0.3-seed*", "0.3", "2")
    assert (row["NLL"], row["NLL SD"]) == (f"{fmean(losses):.2f}", f"{stdev(losses):.2f}")


def test_a_format_1_run_is_compared_with_a_new_one(run, capsys):
    old = next((ROOT / "tests/format_1").rglob("metrics.json")).parent
    spanqa("compare", old, run, "--format latex")
    table = capsys.readouterr().out
    assert table.count(r"\\") == 3 and r"max\_train\_samples" not in table
    with pytest.raises(UserError, match="not a run directory"):
        spanqa("compare", run.parent)


def test_text_stays_text_in_every_format():
    table = [["Run", "lr"], ["=a_b|*", "-1"], ["[x]", "1 ± 2"]]
    assert format_csv(table).splitlines()[1] == "'=a_b|*,-1"
    assert r"=a_b\|\*" in format_markdown(table)
    assert r"=a\_b$|${*} & -1 \\" in format_latex(table) and r"1 $\pm$ 2" in format_latex(table)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("", "at least one --grid"),
        ("--grid lr", "lacks a value"),
        ("--grid lr=1 --grid lr=2", "is repeated"),
        ("--grid lr=1,1", "two runs the name"),
        ("--grid lrr=1", "Did you mean --lr"),
        ("--grid drop_prob=0.1,7", "--drop_prob must be"),
    ],
)
def test_a_wrong_grid_trains_nothing(grid, message, tmp_path):
    with pytest.raises(UserError, match=message):
        spanqa("sweep", "-n s --save_dir", tmp_path, grid)
    assert not list(tmp_path.iterdir())


def test_sigterm_stops_a_sweep_once_its_run_has_saved(data_dir, tmp_path):
    flags = "-m spanqa sweep -n s --grid seed=1,2 --num_epochs -1 --patience 0", TINY
    command = [sys.executable, *words(*flags, "--data_dir", data_dir, "--save_dir", tmp_path)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as sweep:
        while not list(tmp_path.glob("train/*/events.*")) and sweep.poll() is None:
            time.sleep(0.1)
        sweep.terminate()
        assert sweep.wait(120) == 128 + signal.SIGTERM and not sweep.stdout.read()
    [run] = tmp_path.glob("train/*")
    assert "Stopped and saved" in (run / "log.txt").read_text()
