import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.neighbors import KNeighborsClassifier

from softrules import compare

MARKUP, FORMULA = "<script>a & b</script>", "=cost_$x$ 100%\x1b[2J"


@pytest.fixture(scope="module")
def study():
    tables = {MARKUP: load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)}
    models = {FORMULA: "c45", "furia": "furia", "knn": KNeighborsClassifier(120)}
    return compare(tables, models, repeats=2, n_jobs=1)


def format_accuracy(study):
    scores = study.trials.query("table == 'wine' and model == 'furia'")["test_accuracy"]
    return f"{scores.mean():.2f}"


def test_text_output_escapes_control_characters(study):
    assert "\x1b" not in str(study)
    assert format_accuracy(study) in str(study)


def test_html_output_escapes_names(study, tmp_path):
    study.save_html(tmp_path / "study.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "study.html").read_text(encoding="utf-8"))
    assert "script" not in tags and "img" in tags
    assert {MARKUP, "failed", format_accuracy(study)} <= set(texts)


def test_csv_output_contains_summary_and_escapes_formulas(study, tmp_path):
    study.save_csv(tmp_path / "study.csv")
    table = pd.read_csv(tmp_path / "study.csv")
    assert table["model"][0].startswith("'=cost")
    assert table["status"].tolist() == ["ok", "ok", "failed", "ok", "ok", "ok"]
    assert f"{table['test_accuracy'][4]:.2f}" == format_accuracy(study)


def test_diagram_labels_each_model_with_its_rank(study, tmp_path):
    study.save_diagram(tmp_path / "ranks.svg")
    texts = {
        text.strip() for text in ElementTree.parse(tmp_path / "ranks.svg").getroot().itertext()
    }
    assert "knn (3.00)" in texts
    assert any(text.startswith("=cost_$x$ 100%") for text in texts)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_output_compiles(study, tmp_path):
    study.save_latex(tmp_path / "study.tex")
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,longtable}"
        r"\begin{document}\input{study}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "main.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert format_accuracy(study) in (tmp_path / "study.tex").read_text(encoding="utf-8")
