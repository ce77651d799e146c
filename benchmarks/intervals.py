"""Measure the coverage of each 95% confidence interval on simulated rows."""

import argparse
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.signal import lfilter
from scipy.special import expit

from softrules._utils.translation import Message
from softrules.evaluation.scoring import compute_metrics, resolve_replication
from softrules.metrics.estimates import Estimate
from softrules.metrics.predictions import LabeledPredictions
from softrules.metrics.serial_correlation import find_serial_blocks
from softrules.model import Model
from softrules.model.fitted_model import AuditRecord, ClassLabels
from softrules.model.labels import get_target
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Layer
from softrules.schema.columns import Schema
from softrules.tasks.base import LossSpec
from softrules.tasks.decision import DecisionRule

POPULATION_ROWS = 400_000


class Setting(NamedTuple):
    """A simulation. `draw(rng, effects)` maps two effects per group to targets and outputs.

    `resample(rng, rows)` weights, copies or aggregates the rows, without changing the population.
    With an `autocorrelation`, the effects are series, and the first is a feature.
    """

    link: str
    draw: Callable
    row_count: int
    group_count: int = 0
    resample: Callable | None = None
    autocorrelation: float = 0.0


def draw_binary(rng, effects, rate, strength, slope=1.0, group_sd=0.7, step=0.0):
    """Draw labels for a model with `slope` times the true slope, which omits one group effect.

    A `step` rounds the signal, so that rows have few distinct feature patterns.
    """
    signal = strength * (rng.normal(size=len(effects)) + 0.5 * effects[:, 0])
    signal = np.round(signal / step) * step if step else signal
    intercept = np.log(rate / (1 - rate))
    predicted = expit(intercept + slope * signal)
    targets = rng.random(len(effects)) < expit(intercept + signal + group_sd * effects[:, 1])
    return targets.astype(np.intp), np.column_stack([1 - predicted, predicted])


def draw_multiclass(rng, effects):
    odds = np.exp(1.5 * rng.normal(size=(len(effects), 3)) + [1, 0, -1.5])
    predicted = odds / odds.sum(axis=1, keepdims=True)
    return rng.multinomial(1, predicted).argmax(axis=1), predicted


def draw_regression(rng, effects, noise):
    predicted = 50 + 2 * rng.normal(size=len(effects)) + effects[:, 0]
    return predicted + noise(rng, len(effects)) + 0.6 * effects[:, 1], predicted[:, None]


def draw_counts(rng, effects):
    predicted = np.exp(rng.normal(-0.5, 0.7, len(effects)))
    return rng.poisson(predicted * np.exp(0.3 * effects[:, 1])).astype(float), predicted[:, None]


def draw_prices(rng, effects):
    """Draw lognormal amounts that are mostly a group's, for a model that explains little."""
    predicted = np.exp(0.25 * rng.normal(size=len(effects)) + 0.55)
    factors = np.exp(0.9 * effects[:, 1] + 0.1 * rng.normal(size=len(effects)) - 0.41)
    return predicted * factors, predicted[:, None]


def assign_weights(rng, rows, draw_weights):
    return dataclasses.replace(rows, weights=draw_weights(rng, len(rows.targets)).astype(float))


def copy_rows(rng, rows):
    """Repeat a fifth of the rows 12 times."""
    repeats = rng.choice([1, 12], len(rows.targets), p=[0.8, 0.2])
    return rows.take_rows(rng.permutation(np.arange(len(repeats)).repeat(repeats)))


def aggregate_rows(rng, rows):
    """Return a table of counts."""
    keys = rows.feature_hashes + 1j * rows.targets
    _, indices, counts = np.unique(keys, return_index=True, return_counts=True)
    return dataclasses.replace(rows.take_rows(indices), weights=counts.astype(float))


real_weights = partial(assign_weights, draw_weights=lambda rng, n: rng.lognormal(0, 0.8, n))
integer_weights = partial(assign_weights, draw_weights=lambda rng, n: rng.choice([1, 50], n))
survey_weights = partial(assign_weights, draw_weights=lambda rng, n: rng.integers(300, 3000, n))
draw_common = partial(draw_binary, rate=0.3, strength=1.5)
draw_normal = partial(draw_regression, noise=lambda rng, n: rng.normal(size=n))
SETTINGS = {
    "5 events": Setting("logit", partial(draw_binary, rate=0.03, strength=1.2), 90),
    "10 events": Setting("logit", partial(draw_binary, rate=0.004, strength=1.5), 900),
    "8 events, AUC 0.95": Setting("logit", partial(draw_binary, rate=0.002, strength=3), 230),
    "no signal": Setting("logit", partial(draw_binary, rate=0.1, strength=0.05), 100),
    "overconfident": Setting("logit", partial(draw_binary, rate=0.3, strength=1, slope=2.5), 300),
    "2,000 rows": Setting("logit", partial(draw_binary, rate=0.3, strength=1.5), 2000),
    "weights": Setting(
        "logit", partial(draw_binary, rate=0.2, strength=1.5), 200, resample=real_weights
    ),
    "5 groups": Setting("logit", partial(draw_binary, rate=0.3, strength=1.5), 500, 5),
    "5 disparate groups": Setting(
        "logit", partial(draw_binary, rate=0.1, strength=1, group_sd=2.5), 500, 5
    ),
    "20 groups": Setting("logit", partial(draw_binary, rate=0.3, strength=1.5), 1000, 20),
    "3 classes": Setting("softmax", draw_multiclass, 80),
    "regression, 30 rows": Setting("identity", draw_normal, 30),
    "regression, 2,000 rows": Setting("identity", draw_normal, 2000),
    "long tails": Setting(
        "identity", partial(draw_regression, noise=lambda rng, n: rng.standard_t(4, n)), 200
    ),
    "skewed": Setting(
        "identity", partial(draw_regression, noise=lambda rng, n: rng.lognormal(0, 0.8, n)), 200
    ),
    "counts": Setting("log", draw_counts, 100),
    "regression, 5 groups": Setting("identity", draw_normal, 500, 5),
    "prices in 200 groups": Setting("identity", draw_prices, 900, 200),
    "table of counts": Setting("logit", partial(draw_common, step=1), 2000, 0, aggregate_rows),
    "integer weights": Setting("logit", draw_common, 300, 0, integer_weights),
    "survey weights": Setting("logit", partial(draw_common, step=0.2), 1000, 0, survey_weights),
    "copies": Setting("logit", draw_common, 300, 0, copy_rows),
    "regression, copies": Setting("identity", draw_normal, 300, 0, copy_rows),
    "large groups": Setting("logit", draw_common, 6000, 12),
    "serial correlation": Setting("logit", draw_common, 2000, autocorrelation=0.98),
    "regression, serial": Setting("identity", draw_normal, 2000, autocorrelation=0.95),
}


def build_empty_model(link):
    classes = {"logit": ("no", "yes"), "softmax": ("a", "b", "c")}.get(link, ())
    base = (0.0,) * (3 if link == "softmax" else 1)
    rules = RuleBase("y", classes, (), base, (Layer(()),), link=link)
    if not classes:
        loss_name = {"identity": "squared_error", "log": "poisson"}[link]
        rules = replace(rules, task_name="regression", loss=LossSpec(loss_name))
    audit = AuditRecord("", 0, costs=((0, 1), (5, 0)) if link == "logit" else None)
    labels = ClassLabels(classes, "|O") if classes else None
    return Model("", {}, Schema((), True, ()), labels, rules, DecisionRule(), audit)


def simulate_metrics(setting, rng, row_count, group_count):
    codes = rng.integers(group_count, size=row_count) if group_count else None
    effects = rng.normal(size=(group_count or row_count, 2))[codes if group_count else slice(None)]
    is_sample, model = row_count < POPULATION_ROWS, build_empty_model(setting.link)
    if is_serial := is_sample and (phi := setting.autocorrelation):
        effects[1:] *= (1 - phi**2) ** 0.5
        effects = lfilter([1], [1, -phi], effects, axis=0)
    targets, outputs = setting.draw(rng, effects)
    predicted = model.rules.task.predict_encoded(outputs, model.decision)
    rows = LabeledPredictions(
        targets, outputs, predicted, np.ones(row_count), codes, feature_hashes=outputs[:, 0]
    )
    target = get_target(model)
    if is_serial:
        blocks = find_serial_blocks(effects[:, :1], target.to_outputs(targets), ["number"])
        rows = dataclasses.replace(rows, clusters=blocks)
    if is_sample:
        rows = resolve_replication(
            target, setting.resample(rng, rows) if setting.resample else rows
        )
    result = compute_metrics(model, rows, Message(""))
    metrics = {name: getattr(result, name) for name in result.__struct_fields__}
    metrics |= {f"recall_{c}": recall for c, recall in enumerate(result.recalls)}
    return {name: value for name, value in metrics.items() if isinstance(value, Estimate)}


def measure_coverage(setting, trials, seed=0):
    """Return, per metric, the fraction of its intervals that contain the population value."""
    rng = np.random.default_rng(seed)
    population = simulate_metrics(setting, rng, POPULATION_ROWS, 0)
    sizes = setting.row_count, setting.group_count
    samples = (simulate_metrics(setting, rng, *sizes) for _ in range(trials))
    is_covered = [
        {
            k: float(e.low <= population[k].value <= e.high)
            for k, e in metrics.items()
            if k in population
        }
        for metrics in samples
    ]
    return pd.DataFrame(is_covered).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("settings", nargs="*", help=f"any of: {'; '.join(SETTINGS)}")
    arguments = parser.parse_args()
    names = arguments.settings or SETTINGS
    table = 100 * pd.DataFrame(
        {name: measure_coverage(SETTINGS[name], arguments.trials) for name in names}
    )
    for start in range(0, len(names), 8):
        columns = table.iloc[:, start : start + 8].dropna(how="all")
        print(columns.to_string(float_format="%.1f", na_rep=""), end="\n\n")
    print(f"minimum {table.min().min():.1f}%, median {np.nanmedian(table):.1f}%")


if __name__ == "__main__":
    main()
