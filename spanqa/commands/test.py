import logging

from spanqa.args import TestArgs
from spanqa.commands.parsing import parse

log = logging.getLogger(__name__)


def main(argv: list[str]) -> None:
    args = parse(TestArgs, "test", argv)
    from spanqa.evaluation.results import write_results
    from spanqa.runs.directory import resolve_run
    from spanqa.util import tune_process

    tune_process()
    if args.load_path is None:
        log.info("No --load_path was given, so these are the bundled model's results.")
    print(write_results([resolve_run(args.load_path)], args).summary)
