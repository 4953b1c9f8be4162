from spanqa.args import AblationArgs
from spanqa.commands.parsing import parse_known
from spanqa.commands.train import parse_train_args
from spanqa.errors import require


def main(argv: list[str]) -> None:
    args, train_argv = parse_known(AblationArgs, "ablation", argv)
    recipe = parse_train_args(train_argv)
    from spanqa.models.hybrid import TABLE_1_FLAGS

    require(
        all(getattr(recipe.model, flag, False) for flag in TABLE_1_FLAGS) and not recipe.load_path,
        "The table chooses each row's model. Leave out --preset, --load_path and the --use_ flags.",
    )
    from spanqa.training.ablation import run_ablation
    from spanqa.util import tune_process

    tune_process()
    print(run_ablation(recipe, train_argv, args.num_seeds))
