"""RCC-DTSK-C formula by formula, in scaled units, sharing no code with the library.

Only the random draws come from the fitted model: the widths, FSM, RRC and R. So do the ends of
each feature's range, which the library rounds outward. With `n_candidates=1` the formulas are the
paper's. Otherwise the readout has an intercept, and a penalty that grows with a rule's length.
"""

import numpy as np
import pandas as pd


def compute_reference_outputs(model, X, y, X_new, weights=None):
    """Return the raw scores of `model` for `X_new`, and each layer's output."""
    weights = np.ones(len(y)) if weights is None else weights
    train = slice(len(X))
    all_rows = pd.concat([X, X_new], ignore_index=True)
    numeric = [name for name in X if X[name].dtype.kind in "if"]
    ends = pd.DataFrame({v.name: v.peaks for v in model.rules_.variables if v.name in numeric})
    low, high = ends.min(), ends.max()
    for margins in (X[numeric].min() - low, high - X[numeric].max()):
        assert (margins / (high - low)).between(0, 0.05).all()
    all_rows[numeric] = ((all_rows[numeric] - low) / (high - low)).clip(0, 1)
    variable = next(v for v in model.rules_.variables if v.name == numeric[0])
    phi = np.array(variable.widths) / (high - low)[numeric[0]]
    is_screened = model.n_candidates > 1
    if hasattr(model, "classes_"):
        T = np.where(np.asarray(y)[:, None] == model.classes_, 1.0, -1.0)
    else:
        T = (y[:, None] - np.average(y, weights=weights)) / np.cov(
            y, aweights=weights, ddof=0
        ) ** 0.5
    C = model.C or ({1: 10, 2: 1}.get(T.shape[1], T.shape[1]) if is_screened else 400)

    def compute_memberships(table, name):
        """Return rows × terms, with NaN where the value is missing."""
        if name in numeric:
            centres = np.arange(len(phi)) / (len(phi) - 1)
            return np.exp(-((table[name].to_numpy()[:, None] - centres) ** 2) / (2 * phi**2))
        levels = model.layers_[0].rrc.loc[name].index
        crisp = np.array([table[name] == level for level in levels], float).T
        return np.where(table[name].isna().to_numpy()[:, None], np.nan, crisp)

    def compute_mean_memberships(name):
        u = compute_memberships(all_rows, name)[train]
        is_present = ~np.isnan(u[:, 0])
        return np.average(u[is_present], axis=0, weights=weights[is_present])

    def compute_firings(table, layer):
        firing = np.ones((len(table), len(layer.fsm.columns)), order="F")
        for name in X:
            u = compute_memberships(table, name)
            u = np.asfortranarray(np.where(np.isnan(u), compute_mean_memberships(name), u))
            rrc = layer.rrc.loc[name].to_numpy()
            for k in np.flatnonzero(layer.fsm.loc[name]):
                if name in numeric:
                    firing[:, k] *= 1 - np.prod(1 - rrc[:, k] * u, axis=1)
                else:
                    firing[:, k] *= u @ rrc[:, k]
        return firing

    def compute_ridge_output(firing, penalties=1):
        train_firing = firing[train]
        weighted = train_firing.T * weights
        W = np.linalg.inv(
            np.eye(train_firing.shape[1]) * penalties / C + weighted @ train_firing
        ) @ (weighted @ T)
        return firing @ W

    table, all_firings, outputs = all_rows, [], []
    for layer in model.layers_:
        all_firings.append(compute_firings(table, layer))
        outputs.append(compute_ridge_output(all_firings[-1]))
        table = all_rows.copy()
        table[numeric] += model.gamma * outputs[-1] @ layer.projection[numeric].to_numpy()
    voting = slice(-1 if model.readout == "last" else 0, None)
    firing, penalties = np.hstack(all_firings[voting]), 1
    if is_screened:
        lengths = np.hstack([layer.fsm.sum() for layer in model.layers_[voting]])
        firing, penalties = np.column_stack([firing, np.ones(len(firing))]), [*lengths**2, 0]
    scores = compute_ridge_output(firing, penalties)
    return scores[len(X) :], [output[len(X) :] for output in outputs]
