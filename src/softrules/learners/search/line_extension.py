"""Bases that the final fit adds to the search's lines, so that each number has a sensible prior.

A special code is shrunk toward the average row, and not toward the nearest regular value. Ordered
categories get a trend, toward which they are shrunk.
"""

from typing import Any

import numpy as np

from softrules.learners.search.active_set import ActiveSet
from softrules.learners.search.binning import ColumnLayout
from softrules.learners.search.design_matrix import LineBasis, ModelDesign
from softrules.learners.search.regularization import SLOPE, CoefficientPrior
from softrules.learners.search.special_codes import list_padding_knots, separate_codes
from softrules.model.plan import LookupFactor


def extend_lines(design: ModelDesign, layout: ColumnLayout, active: ActiveSet) -> ModelDesign:
    """Return `design` with the bases added. If none is, its `line_bases` are the same list."""
    binned, batch, variance = active.binned, active.objective.batch, active.kind_variances[SLOPE]
    bases: dict[int, Any] = dict(enumerate(design.line_bases, 1))
    added: list[LineBasis] = []
    spikes = {spike for spike in design.spikes if not binned.directions[spike[0]]}
    signs = design.prior.signs.copy()
    for j in dict.fromkeys(basis.variable for basis in design.line_bases):
        if j in layout.slots and len(order := layout.find_order(j)) > 2:
            ranks = np.linspace(0, 1, len(order))
            values = np.zeros(len(layout.slots[j]) - 1)
            weights = binned.bin_weights[j, layout.slots[j][order]]
            values[order] = ranks - np.average(ranks, weights=weights)
            added.append(LookupFactor(j, tuple(range(len(values))), tuple(values.tolist()), 0, 0))
        elif codes := layout.codes.get(j):
            ramps = {k: x for k, x in bases.items() if x.variable == j and len(x.knots) > 1}
            for k, ramp in list(ramps.items()):
                if (
                    len({v for x, v in zip(ramp.knots, ramp.values, strict=True) if x not in codes})
                    < 2
                ):
                    del ramps[k], bases[k]  # It is only a step to a code.
            padding = list_padding_knots(batch.X[:, j], codes)
            separated, indicators = separate_codes(j, [*ramps.values()], codes, padding, batch)
            bases.update(zip(ramps, separated, strict=True))
            signs[list(ramps)] = binned.directions[j]
            added += indicators
            spikes.update((j, code) for code in codes)
    if not added:
        return design._replace(spikes=spikes)
    n_bases, n_added = design.coefficients.shape[1], len(added)
    rule_indices = range(len(design.line_bases) + 1, n_bases)
    order = np.array([0, *bases, *range(n_bases, n_bases + n_added), *rule_indices])
    groups = design.prior.groups.max() + 1 + np.arange(n_added)
    fields = design.prior._replace(signs=signs)
    new_fields = zip(fields, (variance, variance, groups, 1.0, 0), strict=True)
    prior = (np.append(old, np.broadcast_to(new, n_added))[order] for old, new in new_fields)
    return design._replace(
        line_bases=[*bases.values(), *added],
        coefficients=np.pad(design.coefficients, ((0, 0), (0, n_added))).take(order, axis=1),
        prior=CoefficientPrior._make(prior),
        spikes=spikes,
    )
