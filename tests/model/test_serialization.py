import json
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from softrules import FuzzyRuleClassifier, InputError, load
from softrules.model.redaction import redact_model
from softrules.model.serialization import read_model, write_model
from softrules.reporting.results import to_printable_model
from tests.models import (
    LINE_MODELS,
    make_churn_estimator,
    make_churn_rows,
    make_credit_model,
    make_loan_rows,
    make_price_model,
)

pytestmark = pytest.mark.filterwarnings("ignore::softrules.DriftWarning")
RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"

with_shared_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
scalars = (
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-1e9, 1e9) | st.text(max_size=3)
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def write_modified(path, key_path, value, model=None):
    """Save a model with `value` at `key_path`, a sequence of keys and indices."""
    write_model(model or make_churn_estimator().model_, path)
    node = document = json.loads(path.read_text())
    for key in key_path[:-1]:
        node = node[key]
    node[key_path[-1]] = value
    path.write_text(json.dumps(document))
    return path


def iter_key_paths(node, key_path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*key_path, key)
            yield from iter_key_paths(node[key], (*key_path, key))


@with_shared_files
@given(
    st.lists(scalars).map(tuple) | st.sets(scalars) | st.dictionaries(scalars, st.lists(scalars))
)
def test_parameters_round_trip(path, value):
    model = replace(make_churn_estimator().model_, parameters={"p": value})
    write_model(model, path)
    assert to_printable_model(read_model(path)) == model


@settings(with_shared_files, max_examples=150)
@given(st.data())
def test_modified_file_is_rejected_or_predicts(path, data):
    make_churn_estimator().save(path)
    key_path = data.draw(st.sampled_from(list(iter_key_paths(json.loads(path.read_text())))))
    with suppress(InputError):
        model = load(
            write_modified(path, key_path, data.draw(scalars | st.lists(scalars, max_size=2)))
        )
        assert str(model.rules_)
        assert np.isfinite(model.predict_proba(make_churn_rows())).all()


RULE = ("model", "rules", "layers", 0, "rules", 0)


@pytest.mark.parametrize(
    ("key_path", "value", "cause"),
    [
        (("format",), "other", "not a softrules model file"),
        (("format_version",), 4, "newer format 4.*upgrade"),
        (("model", "estimator"), "load", "estimator 'load' is unknown"),
        (("model", "parameters"), {"depth": 1}, "no parameter 'depth'"),
        (("model", "parameters"), {"n_jobs": json.loads("[" * 20 + "]" * 20)}, "nested deeper"),
        (("model", "labels", "dtype"), "<U999999999", "labels.dtype"),
        (("model", "labels", "dtype"), "<i8", "cannot be converted"),
        (("model", "rules", "variables", 0, "peaks"), [3, 2, 1], "peaks that do not increase"),
        ((*RULE, "points"), [1, 2], "rule 1 needs points per score"),
        ((*RULE, "points"), [float("nan")], "damaged"),
        ((*RULE, "conditions", 0, "variable"), -1, "rule 1 names an unknown variable"),
        ((*RULE, "conditions", 0, "terms"), [3], "rule 1 names unknown"),
        (("model", "decision"), {"costs": [[0]]}, "costs"),
    ],
)
def test_invalid_field_error_names_the_cause(path, key_path, value, cause):
    with pytest.raises(InputError, match=cause):
        load(write_modified(path, key_path, value))


LINE = ("model", "rules", "lines", 0)


@pytest.mark.parametrize(
    ("key_path", "value", "cause"),
    [
        ((*LINE, "corners"), [3, 0, 15], "line 1 has corners that do not increase"),
        ((*LINE, "points"), [[1]], "line 1 needs points per corner"),
        ((*LINE, "variable"), 1, "two lines"),
        ((*LINE, "id"), 7, "same id"),
        (("model", "rules", "lines", 1, "corners"), [0, 2], "line 2 names unknown"),
        ((*RULE, "conditions", 1, "corners"), [[1, 0], [2, 5]], "not a ramp"),
        (("model", "rules", "link"), "log", "need the link 'logit'"),
        (("model", "rules", "event"), 2, "event=2 is not a class"),
        (("model", "rules", "scale"), {"score": 600, "odds": 0, "doubling": 20}, "score scale"),
        (("model", "estimator"), "FuzzyRuleRegressor", "unknown for the task 'classification'"),
        (("model", "rules", "task"), "survival", "Invalid enum value 'survival'"),
        (("model", "rules", "loss"), {"name": "poisson"}, "classifier needs rules.loss.name"),
        (("unused", 0, "names"), ["Job"], "repeated"),
        (("unused", 0, "before"), 99, "unused is out of range"),
    ],
)
def test_invalid_line_error_names_the_cause(path, key_path, value, cause):
    with pytest.raises(InputError, match=cause):
        load(write_modified(path, key_path, value, make_credit_model()))


@pytest.mark.parametrize("make_model", LINE_MODELS)
def test_model_with_lines_round_trips(path, make_model):
    model = to_printable_model(make_model())
    write_model(model, path)
    assert to_printable_model(read_model(path)) == redact_model(model)


@settings(with_shared_files, max_examples=150)
@given(st.data(), st.sampled_from([make_credit_model, make_price_model]))
def test_modified_file_with_lines_is_rejected_or_predicts(path, data, make_model):
    write_model(make_model(), path)
    key_path = data.draw(st.sampled_from(list(iter_key_paths(json.loads(path.read_text())))))
    with suppress(InputError):
        model = load(
            write_modified(
                path, key_path, data.draw(scalars | st.lists(scalars, max_size=2)), make_model()
            )
        )
        assert str(model.rules_) and len(model.predict(make_loan_rows(5))) == 5


@pytest.mark.parametrize("model", [make_credit_model(), read_model(RELEASED / "two_classes.json")])
def test_unknown_field_is_rejected_at_every_level(path, model):
    write_model(model, path)
    document, checked_paths = json.loads(path.read_text()), set()
    for *parent, key in iter_key_paths(document):
        kind = tuple(step for step in parent if isinstance(step, str))
        if isinstance(key, str) and "parameters" not in kind and kind not in checked_paths:
            checked_paths.add(kind)
            with pytest.raises(InputError, match="unknown field `surprise`"):
                read_model(write_modified(path, (*parent, "surprise"), 1, model))
    assert len(checked_paths) > 10


def test_format_1_migration_sets_event_and_last_id(path):
    document = json.loads((RELEASED / "two_classes.json").read_bytes())
    document["model"]["audit"]["edits"] = ["Dropped rule #12: IF a is b (+1.00)"]
    path.write_text(json.dumps(document))
    model = read_model(path)
    assert (model.rules.event, model.rules.base, model.audit.last_id) == (0, (0.57,), 12)
    assert model.decision.tuned and read_model(RELEASED / "deep.json").rules.link == "softmax"
    write_model(model, path)
    assert read_model(path) == model


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "not a softrules model file"),
        (b'{"format": "softrules", "format_ver', "truncated"),
        (b'{"model": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=["empty", "table", "truncated", "nested"],
)
def test_malformed_file_error_names_the_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load(path)


def test_file_over_size_limit_is_rejected(path):
    with path.open("wb") as stream:
        stream.truncate(100_000_001)
    with pytest.raises(InputError, match="exceeds the limit"):
        load(path)


@pytest.mark.parametrize(
    "parse_date",
    [date.fromisoformat, pd.Timestamp, np.datetime64, lambda text: np.datetime64(text, "ns")],
)
def test_date_terms_can_be_refitted_after_loading(path, parse_date):
    X = pd.DataFrame({"joined": pd.date_range("2020-01-01", periods=200)})
    y = np.arange(200) + 60 * (np.arange(200) % 3) > 160
    terms = {
        "joined": {
            "old": parse_date("2020-02-01"),
            "new": (parse_date("2020-05-01"), parse_date("2020-06-01")),
        }
    }
    model = FuzzyRuleClassifier(3, terms=terms).fit(X, y)
    model.save(path)
    assert load(path).fit(X, y).rules_ == model.rules_


def test_control_characters_in_saved_text_are_escaped(path):
    decision = {"threshold": 0.3, "reason": "\x1b[2J"}
    model = load(write_modified(path, ("model", "decision"), decision)).model_
    text = model.rules.task.format_decision(model.decision, "en")
    assert text.endswith(r"0.3, \x1b[2J.")
    rows = make_churn_rows()
    result = make_churn_estimator().evaluate(rows, make_churn_estimator().predict(rows))
    assert "\x1b" not in str(replace(result, measured_on="\x1b[2J"))


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        ({"name": "huber"}, "'huber' is unknown"),
        ({"name": "squared_error", "parameters": {"power": 2}}, "wrong parameters"),
        ({"name": "poisson"}, "needs the link 'log'"),
    ],
)
def test_invalid_regression_loss_is_rejected(path, loss, cause):
    with pytest.raises(InputError, match=cause):
        load(write_modified(path, ("model", "rules", "loss"), loss, make_price_model()))


@pytest.mark.parametrize(
    ("name", "task", "loss"),
    [
        ("0.1.0/many_classes", "classification", "log_loss"),
        ("0.2.0/scorecard", "classification", "log_loss"),
        ("0.2.0/amounts/amounts", "regression", "squared_error"),
        ("0.2.0/amounts/counts", "regression", "poisson"),
    ],
)
def test_released_formats_migrate_to_a_named_task_and_loss(path, name, task, loss):
    load(RELEASED.parent / f"{name}.json").save(path)
    document = json.loads(path.read_bytes())
    rules = document["model"]["rules"]
    assert (document["format_version"], rules["task"], rules["loss"]) == (3, task, {"name": loss})
