"""Fit a rule base to a dataset: draw the layers, fit them, and assign the rules' points."""

import dataclasses
from collections.abc import Mapping
from itertools import islice
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from softrules._utils.arrays import FloatArray
from softrules._utils.errors import InputError
from softrules.data.dataset import Dataset
from softrules.data.in_memory import InMemoryDataset
from softrules.data.sampling import DistinctRowSample, sample_distinct_rows
from softrules.learners.deep_tsk import leave_one_out, terms
from softrules.learners.deep_tsk.calibration import MIN_TEMPERATURE, HeldOutScores, fit_calibration
from softrules.learners.deep_tsk.folds import build_screening_rows
from softrules.learners.deep_tsk.layer_stack import LayerStack, RidgeSettings, TargetCoding
from softrules.learners.deep_tsk.products import list_sort_keys, sort_rows
from softrules.learners.deep_tsk.random_layers import LayerSampler
from softrules.learners.deep_tsk.screening import RuleScreener
from softrules.learners.row_counts import round_counts
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Layer, Variable

_TERM_COUNT_RANGE = (3, 7)  # for n_terms="random"
_SAMPLE_ROWS = 12_000  # for the screening, the layer sizes and the temperature
_MIN_SAMPLE_ROWS_PER_CLASS = 10
_MAX_QUOTA_DIVISOR = 6  # of a number's strata, most of which are nearly empty
_GROUPED_ROWS = 200_000  # of a streamed table, among which the screened rows' groups are found
_UNSCREENED_C, _REGRESSION_C = 400.0, 10.0


class DeepTSKSettings(NamedTuple):
    """The estimator's parameters. If `n_rules` is empty, the layer sizes are selected."""

    n_rules: tuple[int, ...]
    n_candidates: int
    n_terms: int | Literal["random"]
    terms: Mapping[int, Variable]  # the user's, by column index
    gamma: float
    C: float | None
    readout: str
    max_samples: float | None
    mean_conditions: float | None
    n_jobs: int | None

    @property
    def is_screened(self) -> bool:
        return self.n_candidates > 1


def learn_rules(dataset: Dataset, settings: DeepTSKSettings, rng: np.random.Generator) -> RuleBase:
    """Draw terms and layers with `rng`, and fit them to `dataset`."""
    is_screened = settings.is_screened
    grouped = dataset.to_memory(_GROUPED_ROWS) if is_screened and dataset.has_groups else None
    dataset = _subsample_dataset(dataset, settings)
    sample = draw_sample(dataset)
    if (n_terms := settings.n_terms) == "random":
        n_terms = int(rng.integers(*_TERM_COUNT_RANGE, endpoint=True))
    widths = terms.draw_widths(n_terms, is_screened, rng)
    variables = tuple(
        settings.terms.get(j) or terms.build_variable(x, sample.batch.X[:, j], widths, is_screened)
        for j, x in enumerate(dataset.schema.columns)
    )
    rules = RuleBase.from_target(dataset.target, variables)
    stack = LayerStack.create_empty(rules, _build_ridge_settings(dataset, sample, settings))
    means = terms.compute_mean_memberships(variables, dataset)
    sampler = LayerSampler(rules, means, settings.gamma, settings.mean_conditions, rng)
    layers, temperature = list[Layer](), MIN_TEMPERATURE
    if is_screened:
        is_truncated = grouped and grouped.row_count < dataset.row_count
        screened_sample = draw_sample(grouped) if grouped and is_truncated else sample
        rows = build_screening_rows(dataset.target, screened_sample, grouped)
        screener = RuleScreener(stack, sampler, dataset, rows)
        layers, temperature = screener.screen_layers(settings.n_rules, settings.n_candidates)
    elif settings.n_rules:
        for rule_count in settings.n_rules:
            layers.append(sampler.draw_layer(rule_count, layers))
    else:
        layers = leave_one_out.select_layers(stack, sampler, dataset, sample)
    layers[-1] = Layer(layers[-1].rules)  # No layer follows, so its projection is dropped.
    rules = replace(rules, layers=tuple(layers), temperature=temperature)
    return _fit_layers(rules, dataset, sample, settings)


def refit_rules(rules: RuleBase, dataset: Dataset, settings: DeepTSKSettings) -> RuleBase:
    """Return `rules` with their points, shifts and coverage fitted to `dataset`."""
    dataset = _subsample_dataset(dataset, settings)
    return _fit_layers(rules, dataset, draw_sample(dataset), settings)


def draw_sample(dataset: Dataset) -> DistinctRowSample:
    """Return every distinct row of a small `dataset`, or equally many from each stratum."""
    n_strata = dataset.target.n_strata
    divisor = n_strata if dataset.target.loss.link.has_probability_outputs else _MAX_QUOTA_DIVISOR
    quota = max(_SAMPLE_ROWS // divisor, _MIN_SAMPLE_ROWS_PER_CLASS)
    sample = sample_distinct_rows(dataset, np.full(n_strata, quota))
    if sample.batch.offset is not None:
        raise InputError("the deep TSK learner cannot fit rows with an offset: use the rule search")
    return sample


def _subsample_dataset(dataset: Dataset, settings: DeepTSKSettings) -> Dataset:
    """Keep the `max_samples` fraction of each class, as distinct rows with their copies."""
    fraction = settings.max_samples or 1.0
    if isinstance(fraction, Integral):
        fraction /= dataset.row_count
    if fraction >= 1:
        return dataset
    sample = sample_distinct_rows(dataset, np.ceil(fraction * dataset.stratum_sizes).astype(int))
    # The classes keep their proportions, and the total weight is that of the sampled rows.
    scale = sample.unit_weights @ sample.copy_counts / sample.batch.weight.sum()
    batch = dataclasses.replace(sample.batch, weight=sample.batch.weight * scale)
    return InMemoryDataset(dataset.schema, dataset.target, batch, settings.n_jobs)


def _build_ridge_settings(
    dataset: Dataset, sample: DistinctRowSample, settings: DeepTSKSettings
) -> RidgeSettings:
    coding = TargetCoding.from_batch(dataset.target, sample.batch)
    # Each of many classes has a target of lower variance, and so needs a lower penalty.
    screened_c = dataset.target.loss.n_scores if coding.has_classes else _REGRESSION_C
    default_c = screened_c if settings.is_screened else _UNSCREENED_C
    return RidgeSettings(
        coding, 1 / (settings.C or default_c), settings.readout, settings.is_screened
    )


def _fit_layers(
    rules: RuleBase, dataset: Dataset, sample: DistinctRowSample, settings: DeepTSKSettings
) -> RuleBase:
    ridge = _build_ridge_settings(dataset, sample, settings)
    if settings.is_screened:  # Weights that sum to 1 must not multiply the penalty by the rows.
        mean_weight = float(np.average(sample.unit_weights, weights=sample.copy_counts))
        ridge = ridge._replace(penalty=ridge.penalty * min(1.0, mean_weight))
    if isinstance(dataset, InMemoryDataset):  # Its blocks are purer if sorted before batching.
        batch = sort_rows(dataset.batch, list_sort_keys(rules))
        dataset = InMemoryDataset(dataset.schema, dataset.target, batch, dataset.n_jobs)
    stack = LayerStack.create_empty(rules, ridge)
    for layer in rules.layers:
        stack = stack.append_layer(layer, dataset)
    weights, intercepts = stack.solve_readout()
    coding, link = ridge.coding, rules.task.link
    if coding.has_classes:
        temperature, biases = _calibrate_stack(stack, sample, settings, rules.temperature)
        factor = 1 / temperature
    else:
        temperature, factor, biases = 1.0, coding.unit, np.array([coding.offset])
    points = map(tuple, link.collapse_class_scores(factor * weights).tolist())
    base = tuple(link.collapse_class_scores(factor * intercepts + biases).tolist())
    total, *row_counts = round_counts(np.append(stack.total_weight, stack.firing_sums))
    fitted_rules = (
        replace(rule, points=next(points), row_count=row_count)
        for rule, row_count in zip(stack.rules.rules, row_counts, strict=True)
    )
    layers = tuple(
        replace(layer, rules=tuple(islice(fitted_rules, len(layer.rules))))
        for layer in stack.rules.layers
    )
    fitted = replace(stack.rules, base=base, layers=layers, temperature=temperature)
    fitted = replace(fitted, row_count=None if settings.max_samples else total)
    return terms.fit_missing_memberships(fitted, dataset.schema, sample.batch)


def _calibrate_stack(
    stack: LayerStack, sample: DistinctRowSample, settings: DeepTSKSettings, temperature: float
) -> tuple[float, FloatArray]:
    """Return the temperature and biases that suit the leave-one-out scores of `sample`.

    Screening has seen those rows, so a screened stack keeps `temperature` as a lower bound.
    """
    blocks = leave_one_out.iter_left_out_scores(stack, [len(stack.gram)], sample)
    scores = np.vstack([block_scores[0] for _, block_scores in blocks])
    targets = stack.ridge.coding.encode_targets(sample.batch.y)
    held_out = HeldOutScores(scores, targets, sample.batch.weight, sample.copy_counts.sum())
    if settings.is_screened:
        return fit_calibration(held_out, has_bias=True, min_temperature=temperature)
    return fit_calibration(held_out, has_bias=False, is_size_selected=not settings.n_rules)
