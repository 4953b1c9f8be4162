from spanqa.args import SetupArgs
from spanqa.commands.parsing import parse


def main(argv: list[str]) -> None:
    args = parse(SetupArgs, "setup_data", argv)
    from spanqa.data.prepare import prepare

    print(prepare(args))
