from spanqa.args import EnsembleArgs
from spanqa.commands.parsing import parse


def main(argv: list[str]) -> None:
    args = parse(EnsembleArgs, "ensemble", argv)
    from spanqa.evaluation.results import write_results
    from spanqa.util import tune_process

    tune_process()
    print(write_results(args.load_paths, args, args.vote).summary)
