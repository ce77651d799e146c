"""Each export, run as a user would run it. A result has the columns of `softrules predict`."""

import json
import os
import shutil
import subprocess
import tempfile
from io import StringIO
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit, softmax

from softrules.export import export

# The outputs for an FLL engine's scores, by the map's link, as docs/export.md defines them.
FLL_LINKS = {
    "identity": lambda scores, mapping: scores,
    "log": lambda scores, mapping: np.exp(scores),
    "softmax": lambda scores, mapping: softmax(scores, axis=1),
    "logit": lambda scores, mapping: expit(
        scores * [1 if x in mapping["outputs"].values() else -1 for x in mapping["classes"]]
    ),
}


def to_numbers(cells):
    if cells.dtype.kind == "M":
        cells = (cells - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    if cells.dtype.kind == "O":  # A graph's user converts text to numbers.
        cells = cells.astype("string").str.replace(r"[^-+.e0-9]", "", regex=True)
    return cells.astype(float)


def build_probability_columns(classes, probabilities):
    return {f"p_{label}": p for label, p in zip(classes, np.transpose(probabilities), strict=True)}


def load_python_module(model, **options):
    namespace = {}
    exec(export(model, "python", **options), namespace)
    return namespace


def run_python(model, rows, **options):
    module, records = load_python_module(model, **options), rows.to_dict("records")
    result = {"prediction": list(map(module["predict"], records))}
    if classes := module["MODEL"]["classes"]:
        result |= build_probability_columns(classes, list(map(module["predict_proba"], records)))
    if module["MODEL"]["scale"]:
        result["score"] = list(map(module["credit_score"], records))
    reasons = list(map(module["reasons"], records))
    for rank in range(options.get("reasons", 0)):
        result[f"reason_{rank + 1}"] = [row[rank] if rank < len(row) else None for row in reasons]
    return pd.DataFrame(result)


def run_onnx(model, rows):
    content = export(model, "onnx")
    graph = onnx.load_from_string(content)
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session, feed = onnxruntime.InferenceSession(content, settings), {}
    for graph_input in session.get_inputs():
        cells = rows[graph_input.name]
        if graph_input.type == "tensor(string)":
            feed[graph_input.name] = np.array([["" if pd.isna(c) else c] for c in cells], object)
        else:
            feed[graph_input.name] = to_numbers(cells).to_numpy()[:, None]
    prediction, *probabilities = session.run(None, feed)
    result = {"prediction": prediction}
    if probabilities:
        classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
        result |= build_probability_columns(classes, probabilities[0])
    return pd.DataFrame(result)


def parse_fll_map(text):
    return json.loads("".join(line[2:] for line in text.splitlines() if line.startswith("#|")))


def _encode_fll_input(entry, cells):
    """Encode `cells` as a user would, from their `entry` in the exported map alone."""
    if entry["kind"] == "category":
        codes = dict.fromkeys(entry["missing"], np.nan) | entry["codes"]
        cells = cells.map(lambda c: codes.get(str(c), entry["unseen"]), na_action="ignore")
    return to_numbers(cells).tolist()


def _decide_classes(decision, probabilities):
    """Return the predicted class indices under the `decision` of an FLL map."""
    if decision["costs"] is not None:
        return (probabilities @ decision["costs"]).argmin(axis=1)
    if decision["threshold"] is None:
        return probabilities.argmax(axis=1)
    is_positive = np.arange(probabilities.shape[1]) == decision["positive"]
    best_other = np.where(is_positive, -1, probabilities).argmax(axis=1)
    is_reached = probabilities[:, decision["positive"]] >= decision["threshold"]
    return np.where(is_reached, decision["positive"], best_other)


def _run_fll(model, rows, run_engine):
    """Compute the scores with `run_engine`, and every column from them and the exported map."""
    text = export(model, "fll")
    mapping = parse_fll_map(text)
    inputs = {x: _encode_fll_input(e, rows[e["column"]]) for x, e in mapping["inputs"].items()}
    results = run_engine(text, inputs)
    scores = np.transpose([np.broadcast_to(results[x], len(rows)) for x in mapping["outputs"]])
    outputs = FLL_LINKS[mapping["link"]](scores, mapping)
    if not mapping["classes"]:
        return pd.DataFrame({"prediction": outputs[:, 0]})
    # The map has the classes as text, and the library predicts them in their original type.
    labels = {str(label): label for label in model.labels.values}
    indices = _decide_classes(mapping["decision"], outputs)
    result = {"prediction": [labels[mapping["classes"][k]] for k in indices]}
    result |= build_probability_columns(mapping["classes"], outputs)
    if scale := mapping["scale"]:
        result["score"] = scale["offset"] + scale["factor"] * scores[:, 0]
    return pd.DataFrame(result)


def run_pyfuzzylite(model, rows):
    python = os.environ.get("SOFTRULES_FUZZYLITE_PYTHON")
    if not python:
        pytest.skip("set SOFTRULES_FUZZYLITE_PYTHON to a Python that has pyfuzzylite")

    def run_engine(text, inputs):
        command = [python, Path(__file__).with_name("run_fll.py")]
        request = json.dumps([text, inputs]).encode()
        return json.loads(subprocess.check_output(command, input=request))

    return _run_fll(model, rows, run_engine)


def run_fuzzylite(model, rows):
    if not shutil.which("fuzzylite"):
        pytest.skip("FuzzyLite for C++ is not installed")

    def run_engine(text, inputs):
        lines = [" ".join(map(repr, row)) for row in zip(*inputs.values(), strict=True)] or ["0"]
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "a.fll").write_text(text, encoding="utf-8")
            Path(directory, "a.fld").write_text("\n".join(lines))
            options = "-i a.fll -of fld -d a.fld -decimals 30 -dinputs false"
            stdout = subprocess.check_output(
                ["fuzzylite", *options.split()], cwd=directory, text=True
            )
        return pd.read_csv(StringIO(stdout), sep=" ")

    return _run_fll(model, rows, run_engine)


def predict_with_library(estimator, rows, reasons=0, reasons_by="rule", wording=None):
    result, scale = {"prediction": estimator.predict(rows)}, estimator.rules_.scale
    if estimator.rules_.classes:
        result |= build_probability_columns(estimator.classes_, estimator.predict_proba(rows))
    if scale:
        log_odds = estimator.decision_function(rows) * (-1 if estimator.rules_.event else 1)
        result["score"] = scale.score + scale.doubling * np.log2(np.exp(log_odds) / scale.odds)
    if reasons:
        frame = estimator.reasons(rows, reasons, by=reasons_by, wording=wording)
        result |= {name: cells.to_numpy(object) for name, cells in frame.items()}
    return pd.DataFrame(result)


def assert_agrees(result, expected, tolerance=1e-9, scale=1.0):
    """Assert equal columns and values. The tolerance of a number near 0 is relative to `scale`."""
    assert list(result) == list(expected), "the columns differ"
    assert len(expected.columns)
    for name, cells in result.items():
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(
                cells.astype(float), expected[name], tolerance, tolerance * scale, err_msg=name
            )
        else:
            assert _to_nullable_list(cells) == _to_nullable_list(expected[name]), name


def _to_nullable_list(cells):
    return [None if pd.isna(cell) else cell for cell in cells]
