"""The sentences that state a study's result."""

import pandas as pd

from softrules.comparison.rank_tests import ALPHA, ModelRanking
from softrules.comparison.task_specs import StudyMetric


def format_verdict(scores: pd.DataFrame, ranking: ModelRanking | None, metric: StudyMetric) -> str:
    """Summarise `scores` (tables × models), which are NaN where a model did not finish."""
    measured = scores.dropna(how="all")
    finished = measured.dropna(axis=1, how="all")
    if finished.empty:
        return "Nothing was measured: no model finished on any table."
    if finished.shape[1] == 1:
        text = _describe_single_model(finished.iloc[:, 0].dropna(), metric)
        if scores.shape[1] > 1:
            text += " No other model finished, so there is nothing to compare it with."
    elif ranking is None:
        text = _describe_single_table(finished.iloc[0], metric)
    else:
        text = f"{_describe_best_rank(measured, ranking, metric)} {_describe_significance(ranking)}"
    if models := _join_names(measured.columns[measured.isna().any()]):
        text += f" Not finished on every table, and so ranked last there: {models}."
    if tables := _join_names(scores.index.difference(measured.index, sort=False)):
        text += f" Nothing was measured on {tables}, where no model finished."
    return text


def format_p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.3g}"


def _describe_single_model(scores: pd.Series, metric: StudyMetric) -> str:
    scope = scores.index[0] if len(scores) == 1 else f"average over {len(scores)} tables"
    mean = metric.format_value(scores.mean())
    return f"{scores.name} has a test {metric.name} of {mean} on {scope}."


def _describe_single_table(scores: pd.Series, metric: StudyMetric) -> str:
    scores = scores.round(metric.decimals)
    text = f"On {scores.name}, {_format_subject(_find_best(scores))} the highest test "
    text += f"{metric.name}, {metric.format_value(scores.max())}"
    if len(lower := scores[scores < scores.max()]):
        text += f", ahead of {_join_names(_find_best(lower))} at {metric.format_value(lower.max())}"
    return f"{text}. One table is too few to test whether the models differ."


def _describe_best_rank(scores: pd.DataFrame, ranking: ModelRanking, metric: StudyMetric) -> str:
    ranks = ranking.average_ranks
    best_models = _find_best(-ranks)
    text = f"Of {len(ranks)} models on {ranking.n_sets} tables, {_format_subject(best_models)} "
    text += f"the best average rank, {ranks.min():.2f}"
    if len(best_models) == 1 and pd.notna(mean := scores[best_models[0]].mean(skipna=False)):
        text += f", with a mean test {metric.name} of {metric.format_value(mean)}"
    return f"{text}."


def _describe_significance(ranking: ModelRanking) -> str:
    level = f"at the {ALPHA:.0%} level ({format_p_value(ranking.p)})"
    if ranking.p >= ALPHA:
        return f"No difference between the models is shown {level}."
    best, pairs = ranking.average_ranks.index[0], ranking.pairs
    if worse := _join_names(pairs["worse"][(pairs["better"] == best) & (pairs["p_holm"] < ALPHA)]):
        return f"The models differ {level}, and {best} is significantly ahead of {worse}."
    return f"The models differ {level}, but no test of a pair puts {best} significantly ahead."


def _find_best(values: pd.Series) -> pd.Index:
    return values.index[values == values.max()]


def _format_subject(models: pd.Index) -> str:
    return f"{_join_names(models)} {'has' if len(models) == 1 else 'share'}"


def _join_names(labels: pd.Index | pd.Series) -> str:
    names = list(labels)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
