from spanqa.args import SweepArgs
from spanqa.commands.parsing import parse_known
from spanqa.commands.train import parse_train_args
from spanqa.evaluation.comparison import compare_runs


def main(argv: list[str]) -> None:
    args, train_argv = parse_known(SweepArgs, "sweep", argv)
    from spanqa.training.sweep import expand_grid, train_variants

    variants = expand_grid(args.grid)
    # A mistake in the last variant is reported before the first one trains.
    recipes = [parse_train_args([*train_argv, *flags]) for flags in variants.values()]
    print(compare_runs(train_variants(recipes[0], train_argv, variants), args.format))
