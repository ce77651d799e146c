import pytest

from softrules import InputError
from softrules.cli import app

TABLE = "sample:penguins"


def invoke_command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def test_report_shows_held_out_metrics_of_fit(penguin_model, tmp_path):
    invoke_command("report", penguin_model, "-o", tmp_path / "model_only.html")
    invoke_command("report", penguin_model, TABLE, "-o", tmp_path / "zh.html", "--language", "zh")
    for page in (penguin_model.with_suffix(".html"), tmp_path / "model_only.html"):
        assert "344 held-out rows (5-fold cross-validation)" in page.read_text("utf-8")
    assert "5 折交叉验证" in (tmp_path / "zh.html").read_text("utf-8")
    with pytest.raises(InputError, match="trained on them"):
        invoke_command("report", penguin_model, TABLE, "-o", tmp_path / "no.html", "--held-out")
    with pytest.raises(InputError, match="also an input"):
        invoke_command("report", penguin_model, "-o", penguin_model)


def test_report_compares_subgroups_and_periods(penguin_model, tmp_path):
    flags = ["--by", "sex", "--by", "island", "--time", "year"]
    invoke_command("report", penguin_model, TABLE, "-o", tmp_path / "by.html", *flags)
    page = (tmp_path / "by.html").read_text("utf-8")
    assert all(f'">{name}</td>' in page for name in ("female", "Dream", "2008"))
