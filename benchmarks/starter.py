"""The starter's side of a comparison: python -m benchmarks.starter CHECKOUT DEVICE TASK [...].

Runs the unchanged code of a chrischute/squad checkout. The starter reads and writes ./data and
./save, so run this in a scratch directory.
"""

import runpy
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.measure import time_steps

BATCH_SIZE = 64
CHECKPOINT = "untrained.pth.tar"


def setup(checkout: Path, train: str, dev: str, test: str, glove: str) -> None:
    """setup.py on local files, without its downloads."""
    import spacy

    Path("data").mkdir(exist_ok=True)
    script, args = import_module("setup"), import_module("args").get_setup_args()
    vars(script)["nlp"] = spacy.blank("en")
    vars(args).update(train_file=train, dev_file=dev, test_file=test, glove_file=glove)
    script.pre_process(args)


def train(checkout: Path, seconds: str, seed: str) -> None:
    sys.argv += ["-n", "steps", "--seed", seed, "--eval_steps", str(sys.maxsize)]
    program = partial(runpy.run_path, str(checkout / "train.py"), run_name="__main__")
    time_steps(
        program, import_module("util").EMA, "__call__", lambda *_: BATCH_SIZE, float(seconds)
    )


def checkpoint(checkout: Path) -> None:
    """Write weights for test.py to load. Its speed does not depend on their values."""
    import torch

    vectors = import_module("util").torch_from_json("data/word_emb.json")
    model = torch.nn.DataParallel(import_module("models").BiDAF(vectors, hidden_size=100))
    torch.save({"model_state": model.state_dict(), "step": 0}, CHECKPOINT)


def test(checkout: Path) -> None:
    import torch

    # Without a GPU the starter asks for the device "cuda:cpu".
    load = torch.load
    vars(torch)["load"] = lambda path, map_location: load(path, map_location="cpu")
    sys.argv += ["-n", "test", "--load_path", CHECKPOINT]
    runpy.run_path(str(checkout / "test.py"), run_name="__main__")


def main(checkout: str, device: str, task: str, *arguments: str) -> None:
    sys.path.insert(0, checkout)
    del sys.argv[1:]
    if task != "setup" and device == "cpu":
        import torch

        vars(torch.cuda)["is_available"] = lambda: False
    globals()[task](Path(checkout), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
