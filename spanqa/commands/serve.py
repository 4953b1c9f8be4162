import time

from spanqa.args import ServeArgs
from spanqa.commands.parsing import parse
from spanqa.signals import defer_signals


def main(argv: list[str]) -> None:
    args = parse(ServeArgs, "serve", argv)
    from spanqa.inference.reader import Reader
    from spanqa.web.app import serve_page

    reader = Reader.from_args(args)
    with defer_signals() as received, serve_page(reader, args.host, args.port) as url:
        print(f"Serving {url} (Ctrl-C ends)", flush=True)
        while not received:
            time.sleep(0.1)
