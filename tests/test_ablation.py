import pytest

from spanqa.data.features import FEATURES_SERIALIZER, Features, get_features_path
from spanqa.errors import UserError
from spanqa.models.hybrid import TABLE_1_FLAGS
from tests.helpers import TINY, load_json, spanqa, with_random_tags


def test_each_row_adds_one_part_and_a_restart_trains_nothing(
    data_dir, tmp_path, capsys, in_this_process
):
    for split in ("train", "dev"):
        with get_features_path(tmp_path, split).open("wb") as file:
            FEATURES_SERIALIZER.write(file, with_random_tags(Features.load(data_dir, split)))
    (tmp_path / "vectors.npz").write_bytes((data_dir / "vectors.npz").read_bytes())
    flags = [
        "-n t --num_seeds 2",
        TINY,
        "--use_tags True --data_dir",
        tmp_path,
        "--save_dir",
        tmp_path,
    ]

    def table(budget):
        spanqa("ablation", *flags, budget)
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

    header, _, *rows, ensemble = first = table("--max_steps 2")
    names = ["bidaf", "characters", "tags", "qanet", "matches", "seed224"]
    for parts, (name, cells) in enumerate(zip(names, rows, strict=True)):
        run = tmp_path / f"train/t-{name}-01"
        model = load_json(run / "settings.json")["model"]
        assert [model[flag] for flag in TABLE_1_FLAGS] == [i < parts for i in range(5)]
        best = load_json(run / "metrics.json")["best"]
        assert cells[header.index("Span F1")] == f"{best['span_F1']:.2f}"
    assert len({cells[header.index("Examples")] for cells in rows}) == 1
    published = [cells[header.index("Their F1")] for cells in [*rows, ensemble]]
    assert published == ["60.61", "62.66", "62.78", "63.90", "65.44", "66.88", "68.18"]
    together = load_json(tmp_path / "test/t-ensemble-01/metrics.json")
    assert ensemble[header.index("NLL")] == f"{together['NLL']:.2f}"

    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("train/*/*")}
    assert table("--max_steps 2") == first
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("train/*/*")} == before
    with pytest.raises(UserError, match=r"--lr 3.0 \(the run has None\)"):
        table("--max_steps 2 --lr 3")


@pytest.mark.parametrize("flags", ["--preset dcn", "--preset bidaf", "--use_qanet False"])
def test_flags_that_would_mislabel_the_rows_are_refused(flags):
    with pytest.raises(UserError, match="chooses each row's model"):
        spanqa("ablation", "-n t", flags)
