import logging
import shlex

from spanqa.args import DEMO_PASSAGES, DEMO_SETUP_FLAGS, DEMO_TRAIN_FLAGS, DemoArgs
from spanqa.commands import run_command
from spanqa.commands.parsing import parse
from spanqa.data.demo_corpus import generate_demo_corpus
from spanqa.data.files import write_json

log = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    out = parse(DemoArgs, "demo", argv).out
    from spanqa.runs.directory import find_newest_directory

    (out / "corpus").mkdir(parents=True, exist_ok=True)
    log.info(f"Writing a model-written corpus about invented towns to {out / 'corpus'}")
    files: list[object] = []
    for split, num_passages in DEMO_PASSAGES.items():
        write_json(out / "corpus" / f"{split}.json", generate_demo_corpus(split, num_passages))
        files += [f"--{split}_file", out / "corpus" / f"{split}.json"]

    directories = ["--data_dir", out / "data", "--save_dir", out / "save"]
    show_and_run("setup_data", *files, *DEMO_SETUP_FLAGS.split(), *directories[:2])
    show_and_run("train", "-n", "demo", *DEMO_TRAIN_FLAGS.split(), *directories)
    run = find_newest_directory(out / "save" / "train", "demo")
    show_and_run("test", "-n", "demo", "--load_path", run, "--split", "test", *directories)


def show_and_run(command: str, *arguments: object) -> None:
    argv = list(map(str, arguments))
    log.info(f"\n$ spanqa {command} {shlex.join(argv)}")
    run_command(command, argv)
