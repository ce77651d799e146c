import numpy as np
import pytest
from msgspec.structs import replace

from softrules import FuzzyRuleClassifier, load
from softrules.evaluation.fingerprints import compute_fingerprint_counts, hash_features
from tests.evaluation.tables import make_risk_table

X, y, _ = make_risk_table(1000)
IS_ILL = (y == "ill").to_numpy()
RNG = np.random.default_rng(0)


def test_saved_model_detects_overlap_with_training_rows(tmp_path):
    table, labels, _ = make_risk_table(3000)
    # Its rare categories and its unused column are not in the saved model.
    towns = np.where(labels == "ill", "port", RNG.choice(["port", "hill", "vale"], 3000))
    table = table.assign(town=[f"hamlet {i}" if i % 97 == 0 else t for i, t in enumerate(towns)])
    table = table.assign(colour=RNG.choice(["red", "blue"], 3000))
    FuzzyRuleClassifier().fit(table[:1000], labels[:1000]).save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    used_columns = table[[model.schema_.columns[i].name for i in model.rules_.used_indices]]
    spans = [(0, 1000), (0, 3000), (300, 600), (500, 1500), (1000, 3000), (1000, 2000)]
    overlaps = [
        model.evaluate(used_columns[start:stop], labels[start:stop]).seen for start, stop in spans
    ]
    assert overlaps == ["all", "some", "some", "some", "", ""]


def test_overlap_is_detected_when_model_uses_one_binary_column():
    table = X.assign(flag=IS_ILL ^ (np.arange(1000) % 8 == 0))
    model = FuzzyRuleClassifier(max_rules=1, max_conditions=1).fit(table[:600], y[:600])
    assert model.rules_.used_indices == (3,)
    assert [model.evaluate(table[start:], y[start:]).seen for start in (200, 600)] == ["some", ""]


def test_model_without_fingerprints_identifies_training_table_by_data_hash():
    model = FuzzyRuleClassifier().fit(X, y)
    audit = replace(model.model_.audit, fingerprints=(), baseline=None)
    legacy_model = model.with_model(replace(model.model_, audit=audit))
    tables = [(X, y), make_risk_table(1000, seed=1)[:2]]
    assert [legacy_model.evaluate(*table).seen for table in tables] == ["all", ""]
    assert "shifts were not checked" in str(legacy_model.drift(X))


def test_refitted_model_identifies_both_training_tables():
    X_new, y_new, _ = make_risk_table(300, seed=1)
    model = FuzzyRuleClassifier().fit(X, y)
    refitted = model.refit(X_new, y_new)
    tables = [(X, y), (X_new, y_new), make_risk_table(300, seed=2)[:2]]
    assert [refitted.evaluate(*table).seen for table in tables] == ["all", "all", ""]


def test_new_rows_of_low_cardinality_are_not_classified_as_training_rows():
    table = RNG.integers(6, size=(8000, 4))
    labels = table.sum(axis=1) + RNG.normal(size=8000) > 10
    model = FuzzyRuleClassifier().fit(table[:2000], labels[:2000])
    assert model.evaluate(table[2000:], labels[2000:]).seen == ""


def test_fingerprint_does_not_disclose_membership_of_single_row():
    model = FuzzyRuleClassifier().fit(X, y).model_
    [fingerprint] = model.audit.fingerprints
    majorities = np.unpackbits(np.frombuffer(fingerprint.votes, np.uint8)) * 2.0 - 1
    hashes = hash_features(model.schema, X.to_numpy(), model.rules.used_indices)
    votes = [
        compute_fingerprint_counts(fingerprint, hashes[[i]], np.zeros(1, int)).votes
        for i in range(1000)
    ]
    assert len(fingerprint.votes) <= 1000 / 24
    assert np.mean(votes @ majorities > 0) == pytest.approx(0.72, abs=0.05)


def test_small_training_table_is_detected_within_longer_table(tmp_path):
    FuzzyRuleClassifier().fit(X[300:340], y[300:340]).save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    overlaps = [model.evaluate(X[start:], y[start:]).seen for start in (0, 300, 340)]
    assert overlaps == ["some", "some", ""]
