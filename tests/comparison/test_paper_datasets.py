import pytest

from softrules import InputError
from softrules.comparison.paper_datasets import find_paper_datasets, read_paper_dataset


def read_shapes(directory):
    datasets = (read_paper_dataset(*item) for item in find_paper_datasets(directory).items())
    return {dataset.name: (*dataset.X.shape, dataset.y.nunique()) for dataset in datasets}


def test_uci_distribution_files_match_csv_shapes(shared_data, tmp_path):
    for name in ["pop_failures.dat", "abalone.data", "yeast.data"]:
        (tmp_path / name).symlink_to(shared_data / "files" / name)
    (tmp_path / "yeast.names").write_text("A description.")
    rows = (shared_data / "paper/balance_scale.csv").read_text().split()[1:]
    (tmp_path / "balance-scale.data").write_text("\n".join(f"{row[-1]},{row[:-2]}" for row in rows))
    rows = (shared_data / "paper/balloons_all.csv").read_text().split()[1:]
    stems = ["adult+stretch", "adult-stretch", "yellow-small", "yellow-small+adult-stretch"]
    for i, stem in enumerate(stems):
        (tmp_path / f"{stem}.data").write_text("\n".join(rows[20 * i : 20 * i + 20]))
    expected = read_shapes(shared_data / "paper")
    assert expected.pop("airline") == (7867, 11, 2)
    # The yeast file's first column is a protein identifier, which schema inference excludes later.
    assert read_shapes(tmp_path) == expected | {"yeast": (1484, 9, 10)}


@pytest.mark.parametrize(
    ("names", "message"),
    [(["iris.csv"], "contains none"), (["yeast.csv", "Yeast.data"], "keep one")],
)
def test_directory_with_no_or_ambiguous_dataset_is_rejected(tmp_path, names, message):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        find_paper_datasets(tmp_path)
