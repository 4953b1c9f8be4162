"""python -m recipes.general: build the training mix, train on it, and write the adapter."""

import logging
from pathlib import Path

import tyro

from recipes.general.mix import write_mix
from recipes.general.pack import write_adapter
from spanqa.commands import run_command
from spanqa.data.features import get_features_path
from spanqa.data.transfer import Download
from spanqa.runs.directory import GENERAL, RunDirectory

BASE = "deepset/tinyroberta-squad2"
BASE_WEIGHTS = Download(
    f"https://huggingface.co/{BASE}/resolve/12b287c9df677e28b07f0a023850dba68c997dbf"
    "/model.safetensors",
    326,
    "39955cbf5f636762a2ef642b718c8c6e172d153c94a13de40b37efd00822cd80",
)
SETUP_FLAGS = "--tagger none --glove_file none"
TRAIN_FLAGS = (
    "-n general --resume --lora_rank 16 --lr 0.0005 --num_epochs 1 --batch_size 16 "
    "--warmup_steps 50 --crop_prob 0.4 --crop_size 80 --decoy_prob 0 --held_out 0.06"
)


def build_general_reader(
    squad_file: Path,
    wide_directory: Path,
    work_directory: Path,
) -> None:
    """Train the general reader. Run again, it continues from what work_directory holds.

    Args:
        squad_file: SQuAD 2.0's training questions.
        wide_directory: Holds NAME-train.json for each of the other datasets.
        work_directory: Receives the mix, its features, the run, and the adapter as general.npz.
    """
    mix_file, dev_file = work_directory / "mix.json", work_directory / "mix-dev.json"
    data_dir = work_directory / "data"
    data_flag, save_flag = f"--data_dir={data_dir}", f"--save_dir={work_directory}"
    if not get_features_path(data_dir, "train").exists():
        work_directory.mkdir(parents=True, exist_ok=True)
        write_mix(squad_file, wide_directory, mix_file, dev_file)
        file_flags = f"--train_file={mix_file}", f"--dev_file={dev_file}"
        run_command("setup_data", [*file_flags, data_flag, *SETUP_FLAGS.split()])
    run_command("train", [f"--load_path={BASE}", data_flag, save_flag, *TRAIN_FLAGS.split()])
    run = RunDirectory(work_directory / "train/general-01")
    write_adapter(run, data_dir, BASE_WEIGHTS, work_directory / GENERAL.name)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spanqa").setLevel(logging.INFO)
    tyro.cli(build_general_reader, use_underscores=True)
