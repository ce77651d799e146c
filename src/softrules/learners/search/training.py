"""The entry points of the search learner: learning, refitting and pruning a rule base."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from msgspec.structs import replace

from softrules.data.dataset import Dataset
from softrules.learners.search.binning import bin_rows
from softrules.learners.search.claims import list_claims
from softrules.learners.search.design_matrix import BasisDecoder
from softrules.learners.search.final_fit import FinalFit
from softrules.learners.search.line_extension import extend_lines
from softrules.learners.search.objective import Objective, compute_scores
from softrules.learners.search.refit_design import build_refit_design
from softrules.learners.search.rule_base_builder import RuleBaseBuilder
from softrules.learners.search.sampling import SearchSample, draw_sample
from softrules.learners.search.search_loop import search_bases
from softrules.learners.search.settings import SearchSettings
from softrules.model.rulebase import RuleBase
from softrules.model.structure import Layer, Line
from softrules.schema.columns import RARE_COUNT_THRESHOLD
from softrules.tasks.losses.base import Loss

_N_PARAMETER_REFITS = 2  # of a loss's auxiliary parameters, each followed by a new search
_MAX_REWEIGHTINGS = 4
_MAX_UNEXPLAINED = 0.6  # of the outliers' distance from the mean, for them not to be clipped

SampleFitter = Callable[[SearchSample], FinalFit]
FittedSample = tuple[FinalFit, SearchSample]


def learn_rules(dataset: Dataset, loss: Loss, settings: SearchSettings) -> RuleBase:
    """Fit a rule base to `dataset`. Lines and then rules are numbered by decreasing spread."""
    fit, sample = _fit_dataset(dataset, loss, partial(_search_sample, dataset, loss, settings))
    builder = RuleBaseBuilder(fit, sample.scaler)
    rules = builder.build_rule_base()
    entries = list(rules)
    entries = [entries[k] for k in np.argsort(-builder.spreads, kind="stable")]
    entries = [e for e in entries if np.any(e.points) or (isinstance(e, Line) and e.missing)]
    entries.sort(key=lambda entry: not isinstance(entry, Line))
    return _replace_entries(rules, [replace(entry, id=k) for k, entry in enumerate(entries, 1)])


def refit_rules(
    rules: RuleBase, dataset: Dataset, loss: Loss, settings: SearchSettings
) -> RuleBase:
    """Return the lines and rules of `rules`, with points fitted to `dataset`."""
    return next(iter_pruning_path(rules, dataset, loss, settings))


def iter_pruning_path(
    rules: RuleBase, dataset: Dataset, loss: Loss, settings: SearchSettings
) -> Iterator[RuleBase]:
    """Yield `rules` refitted, then drop the entry of least drop loss and repeat, down to none."""
    fit, sample = _fit_dataset(dataset, loss, partial(_refit_sample, rules, loss, settings))
    while True:
        builder = RuleBaseBuilder(fit, sample.scaler)
        refitted = builder.build_rule_base()
        pairs = zip(refitted, rules, strict=True)
        entries = list(starmap(_keep_identity, pairs))
        yield _replace_entries(refitted, entries)
        if not entries:
            return
        del entries[builder.estimate_drop_losses().argmin()]
        rules = _replace_entries(refitted, entries)
        fit = _refit_sample(rules, loss, settings, sample)
        fit.finish_fit(sample)


def _fit_dataset(dataset: Dataset, loss: Loss, fit_sample: SampleFitter) -> FittedSample:
    """Fit a sample of `dataset`, clipping the target's outliers unless the columns explain them."""
    sample, result = draw_sample(dataset, loss), None
    if bounds := sample.scaler.clip_bounds:
        is_outlier = sample.rows.y != sample.rows.y.clip(*bounds)
        if is_outlier.sum() >= RARE_COUNT_THRESHOLD:
            fit, unclipped = _fit_evidence(draw_sample(dataset, loss, False), fit_sample)
            null_errors = Objective(loss, unclipped.batch, 1).compute_null_gradient()[0, is_outlier]
            errors = fit.compute_residuals().gradient[0, is_outlier]
            if np.abs(errors).sum() < _MAX_UNEXPLAINED * np.abs(null_errors).sum():
                result = fit, unclipped
    fit, sample = result or _fit_evidence(sample, fit_sample)
    fit.finish_fit(sample)
    return fit, sample


def _fit_evidence(sample: SearchSample, fit_sample: SampleFitter) -> FittedSample:
    """Fit `sample`, and again while the residuals contradict the evidence that was assumed."""
    fit, units = fit_sample(sample), sample.units
    for _ in range(_MAX_REWEIGHTINGS):
        if units.is_final:
            break
        batch = None if units.batch is sample.rows else sample.scaler.scale_batch(units.batch)
        evidence = units.measure_fit(fit.compute_residuals(batch), sample.evidence)
        if evidence is sample.evidence:
            break
        sample = sample.apply_evidence(evidence)
        fit = fit_sample(sample)
    return fit, sample


def _search_sample(
    dataset: Dataset, loss: Loss, settings: SearchSettings, sample: SearchSample
) -> FinalFit:
    objective = Objective(loss, sample.batch, settings.n_jobs)
    binned, layout = bin_rows(dataset.schema, objective, settings)
    factors = sample.evidence.column_factors
    active = search_bases(binned, objective, settings, factors)
    for _ in range(_N_PARAMETER_REFITS if loss.has_fitted_parameters else 0):
        scores = objective.add_offset(compute_scores(active.coefficients, active.firings))
        loss = loss.refit_parameters(scores.astype(float), sample.batch.y, sample.batch.weight)
        objective = objective._replace(loss=loss)
        active = search_bases(binned, objective, settings, factors)
    design, firings = BasisDecoder(active, layout, dataset, settings).build_design()
    extended = extend_lines(design, layout, active)
    # The search does not give a missing category its mean membership in a rule.
    if extended.line_bases is not design.line_bases or not settings.missing_indicator:
        firings = extended.compute_firings(sample.batch)
    design = extended._replace(rules=replace(design.rules, loss=loss.to_spec()))
    fit = FinalFit(design, objective, firings, sample.evidence)
    fit.fit_coefficients(active.params)
    fit.drop_unsupported(list_claims(design, firings, layout, active), active.params.thresholds)
    return fit


def _refit_sample(
    rules: RuleBase, loss: Loss, settings: SearchSettings, sample: SearchSample
) -> FinalFit:
    objective = Objective(loss, sample.batch, settings.n_jobs)
    design = build_refit_design(rules, objective, sample.scaler.unit, settings)
    fit = FinalFit(design, objective, design.compute_firings(sample.batch), sample.evidence)
    fit.fit_coefficients(settings.get_hyperparameters(loss))
    return fit


def _keep_identity(entry: Any, original: Any) -> Any:
    """Return the refitted `entry` with the id of `original`, and its notes where they hold."""
    if not isinstance(entry, Line):
        return replace(entry, id=original.id)
    old, new = (line.points[-1][0] - line.points[0][0] for line in (original, entry))
    adjusted = original.adjusted and old * new > 0
    return replace(entry, id=original.id, twins=original.twins, adjusted=adjusted)


def _replace_entries(rules: RuleBase, entries: list[Any]) -> RuleBase:
    lines = tuple(entry for entry in entries if isinstance(entry, Line))
    layer = Layer(tuple(entry for entry in entries if not isinstance(entry, Line)))
    return replace(rules, lines=lines, layers=(layer,))
