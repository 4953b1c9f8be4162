from spanqa.args import ReportArgs
from spanqa.commands.parsing import parse


def main(argv: list[str]) -> None:
    args = parse(ReportArgs, "report", argv)
    from spanqa.evaluation.report.page import write_report
    from spanqa.util import tune_process

    tune_process()
    print(write_report(args))
