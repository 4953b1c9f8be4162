from spanqa.args import SeedsArgs
from spanqa.commands.parsing import parse_known
from spanqa.commands.train import parse_train_args


def main(argv: list[str]) -> None:
    args, train_argv = parse_known(SeedsArgs, "seeds", argv)
    recipe = parse_train_args(train_argv)
    from spanqa.data.features import get_features_path
    from spanqa.training.sweep import ensemble_runs, make_seed_variants, train_variants
    from spanqa.util import tune_process

    tune_process()
    runs = train_variants(recipe, train_argv, make_seed_variants(recipe, args.num_seeds))
    for split in ("dev", "test"):
        if get_features_path(recipe.data_dir, split).exists():
            print(ensemble_runs(recipe, runs, split).summary)
