"""The tables that `benchmarks.accuracy` prints for a collection."""

import numpy as np
import pandas as pd

from benchmarks.peers import REFERENCE_NAMES

SOFTRULES_PREFIX = "softrules"
PRIMARY_PEER = "lightgbm"
LINEAR_PEERS = ["logistic", "ridge"]
REFERENCE_SUFFIX = " (reference)"
PRIMARY_METRICS = {"benchmark": "accuracy", "field": "auc", "regression": "r2"}
# Each metric maps to the number of decimals that it is printed with.
QUALITY_METRICS = {"accuracy": 2, "balanced_accuracy": 2, "auc": 2, "log_loss": 4, "r2": 2}
SIZE_METRICS = {"lines": 1, "rules": 1, "conditions": 1, "points": 1, "characters": 0}
TIME_METRICS = {"fit_seconds": 4, "predict_seconds": 5, "row_seconds": 5}
METRICS = QUALITY_METRICS | SIZE_METRICS | TIME_METRICS


def compute_dataset_means(fits, reference):
    """Return one row per dataset and model. Peers not in `fits` come untimed from `reference`."""
    measured = fits.groupby(["data", "model"], sort=False)[list(METRICS)].mean()
    quoted = reference.assign(model=reference["model"].map(REFERENCE_NAMES)).dropna(subset="model")
    quoted = quoted[quoted["data"].isin(fits["data"]) & ~quoted["model"].isin(fits["model"])]
    quoted = quoted.assign(model=[model + REFERENCE_SUFFIX for model in quoted["model"]])
    quoted = quoted.set_index(["data", "model"]).filter([*QUALITY_METRICS, *SIZE_METRICS])
    return pd.concat([measured, quoted]).astype(float).loc[fits["data"].unique()]


def compute_model_means(dataset_means, metric):
    """Return one row per model, compared with LightGBM on the datasets that both finished."""
    by_model = dataset_means.groupby("model", sort=False)
    means = by_model[[*QUALITY_METRICS, *SIZE_METRICS]].mean()
    means.insert(0, "sets", by_model[["accuracy", "r2"]].count().sum(axis=1))
    means[f"{metric}_gap"] = _compute_gaps(dataset_means[metric].unstack(), PRIMARY_PEER).mean()
    for column, ratios in _iter_time_ratios(dataset_means):
        means[column] = np.exp(np.log(ratios).mean())
    return means


def find_worst_datasets(dataset_means, metric):
    """Return each model's minimum gap to the linear peer and maximum time ratios, with datasets."""
    scores = dataset_means[metric].unstack()
    columns = {
        f"{metric}_gap_to_{peer}": _format_extremes(_compute_gaps(scores, peer), min)
        for peer in LINEAR_PEERS
        if peer in scores
    }
    for column, ratios in _iter_time_ratios(dataset_means):
        columns[column] = _format_extremes(ratios, max)
    return pd.DataFrame(columns).reindex(dataset_means.index.unique("model"))


def _compute_gaps(scores, peer):
    return scores.sub(scores[peer], axis=0)


def _iter_time_ratios(dataset_means):
    """Yield each time metric's column name and its ratios to LightGBM, as datasets × models."""
    for metric in TIME_METRICS:
        seconds = dataset_means[metric].unstack()
        yield metric.replace("seconds", "ratio"), seconds.div(seconds[PRIMARY_PEER], axis=0)


def _format_extremes(table, select):
    """Return "<value> <dataset>" per column of `table`. `select` is `min` or `max`."""
    columns = {model: values.dropna() for model, values in table.items() if values.notna().any()}
    return {
        model: "{:.2f} {}".format(*select(zip(values, values.index, strict=True)))
        for model, values in columns.items()
    }


def format_deficits(scores):
    """Yield one line per softrules model and peer: the datasets where the peer scores higher."""
    softrules_models = [model for model in scores if model.startswith(SOFTRULES_PREFIX)]
    for model in softrules_models:
        for peer in scores.columns.drop(softrules_models):
            gaps = (scores[model] - scores[peer]).dropna().round(2).sort_values()
            deficits = gaps[gaps < 0]
            details = ", ".join(f"{name} {gap:.2f}" for name, gap in deficits.items())
            yield f"{model} trails {peer} on {len(deficits)} of {len(gaps)}: {details or '-'}"


def format_report(collection, fits, reference, averaged_names):
    """Return the report on `fits`. Only datasets in `averaged_names` count toward the means."""
    dataset_means = compute_dataset_means(fits, reference)
    metric = PRIMARY_METRICS[collection]
    failed_fits = fits.dropna(subset="failure").itertuples()
    deficits = format_deficits(dataset_means[metric].unstack())
    sections = {
        "per set": _format_table(dataset_means),
        f"our losses, in points of {metric}": "\n".join(deficits),
        "failures": "\n".join(f"{fit.model} on {fit.data}: {fit.failure}" for fit in failed_fits),
    }
    if names := [name for name in dataset_means.index.unique("data") if name in averaged_names]:
        means = compute_model_means(dataset_means.loc[names], metric)
        means.index = [
            f"{model} *" if count < len(names) else model for model, count in means["sets"].items()
        ]
        title = (
            f"mean over {len(names)} sets (* over fewer, so not comparable). AUC is over the "
            "two-class sets. The gap and the ratios of time (geometric means, to fit, to predict "
            "the test rows and to predict one row) are to LightGBM, on the sets that both finished"
        )
        sections[title] = _format_table(means)
        worst_datasets = find_worst_datasets(dataset_means.loc[names], metric)
        sections["the worst sets"] = worst_datasets.to_string(na_rep="-")
    return "".join(
        f"{collection}: {title}\n{text or 'none'}\n\n" for title, text in sections.items()
    )


def _format_table(table):
    decimals = METRICS | {"sets": 0, "predict_ratio": 3, "row_ratio": 3}
    formatters = {name: f"{{:.{decimals.get(name, 2)}f}}".format for name in table}
    return table.dropna(axis=1, how="all").to_string(formatters=formatters, na_rep="-")
