from spanqa.args import CompareArgs
from spanqa.commands.parsing import parse
from spanqa.evaluation.comparison import compare_runs


def main(argv: list[str]) -> None:
    args = parse(CompareArgs, "compare", argv)
    print(compare_runs(args.runs, args.format))
