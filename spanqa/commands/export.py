from spanqa.args import ExportArgs
from spanqa.commands.parsing import parse
from spanqa.data.files import check_replaceable


def main(argv: list[str]) -> None:
    args = parse(ExportArgs, "export", argv)
    from spanqa.runs.exports import has_export_header, write_export
    from spanqa.runs.loading import load_run

    check_replaceable(args.out, "an export", has_export_header, "--out")
    run = load_run(args.load_path)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    write_export(run, args.out)
    megabytes = args.out.stat().st_size / 1e6
    words = "" if run.vocabulary.encoder else f", {len(run.vocabulary.words):,} words"
    print(f"Wrote {args.out} ({megabytes:.1f} MB{words})")
