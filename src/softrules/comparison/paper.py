"""Reproduction of the study of Zhou, Deng, Jiang and Wang (2019)."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from softrules._utils.errors import LeakWarning
from softrules.comparison import sections
from softrules.comparison.models import clone_with_seed, prepare_estimator
from softrules.comparison.paper_datasets import RULES_PER_LAYER, read_paper_dataset
from softrules.comparison.resampling import Resampling
from softrules.comparison.results import Study
from softrules.comparison.runner import run_study
from softrules.comparison.sections import Document, Section, SectionTable, build_means_table
from softrules.estimators.deep_tsk import DeepTSKClassifier

_PAPER_MODELS = ("deep-tsk", "tsk0", "tsk1", "furia", "c45")
RANKED_MODELS = (*_PAPER_MODELS, "screened", "rules")
_DEPTHS = ("1 layer", "2 layers", "deep-tsk")
_ABLATIONS = ("flat", "gamma 0", "last votes", "literal")
_MEANS_TABLES = [  # (title, summary column, decimals)
    ("Training accuracy (%)", "train_accuracy", 2),
    ("Rules", "rules", 1),
    ("Seconds to fit, without the search for settings", "fit_seconds", 3),
    ("Seconds to predict the test rows", "predict_seconds", 4),
]


def reproduce_paper(files: dict[str, list[Path]], repeats: int, *options: Any) -> "PaperStudy":
    """Run `RANKED_MODELS` and the deep-tsk variants on `files`. `options` go to `run_study`."""
    # The paper splits rows at random, without grouping duplicates.
    datasets = [replace(read_paper_dataset(*item), groups=None) for item in files.items()]
    plan = [(dataset, _build_models(RULES_PER_LAYER[dataset.name])) for dataset in datasets]
    study = run_study(plan, Resampling(repeats), *options)
    balloon_rules = {}
    if datasets[0].name == "balloons":
        for name in ("deep-tsk", "screened"):
            model = clone_with_seed(plan[0][1][name], 0)
            with warnings.catch_warnings(action="ignore", category=LeakWarning):
                balloon_rules[name] = str(model.fit(datasets[0].X, datasets[0].y).rules_)
    fields = vars(study.select_models(*RANKED_MODELS))
    return PaperStudy(**fields, full_study=study, balloon_rules=balloon_rules)


def _build_models(layer_sizes: tuple[int, ...]) -> dict[str, Any]:
    build_deep = partial(DeepTSKClassifier, n_candidates=1, random_state=None)
    prepare = partial(prepare_estimator, task="classification")
    models: dict[str, Any] = {
        **{name: name for name in RANKED_MODELS},
        **{name: prepare(name).set_params(estimator__fuzzifier=2) for name in ("tsk0", "tsk1")},
        "deep-tsk": build_deep(layer_sizes),
        "screened": DeepTSKClassifier(layer_sizes, random_state=None),
        "1 layer": build_deep(layer_sizes[:1]),
        "2 layers": build_deep(layer_sizes[:2]),
        "flat": build_deep([sum(layer_sizes)]),
        "gamma 0": build_deep(layer_sizes, gamma=0),
        "last votes": build_deep(layer_sizes, readout="last"),
        "literal": build_deep(layer_sizes, readout="last", mean_conditions=None),
    }
    return {name: prepare(model) for name, model in models.items()}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PaperStudy(Study):
    """A study that prints the paper's tables. `full_study` includes the deep-tsk variants."""

    full_study: Study
    balloon_rules: dict[str, str]  # by model name

    def build_document(self) -> Document:
        sizes = (f"{name} {'-'.join(map(str, RULES_PER_LAYER[name]))}" for name in self.tables)
        notes = [
            "deep-tsk is RCC-DTSK-C in the paper's form, which keeps every rule that it draws "
            f"(n_candidates=1), with the paper's rules per layer: {', '.join(sizes)}.",
            "screened has at most those sizes, with DeepTSKClassifier's default screening of "
            "random rules, and rules is FuzzyRuleClassifier. Neither is in the paper.",
        ]
        if missing_names := [name for name in RULES_PER_LAYER if name not in self.tables]:
            notes.append(f"Not in the directory, and left out: {', '.join(missing_names)}.")
        body = [Section("Models", notes)]
        body.append(sections.build_scores_section(self.summary, self.splits, self.metric))
        for title, column, decimals in _MEANS_TABLES:
            body.append(Section(title, [], build_means_table(self.summary, column, decimals)))
        body += [self._build_depths_section(), self._build_ablations_section()]
        for name, listing in self.balloon_rules.items():
            note = "One draw, fitted to all the rows."
            body.append(Section(f"Rules for Balloons: {name}", [note], listing=listing))
        if (subset := self.select_models(*_PAPER_MODELS)).ranking:
            title = "Ranking of the paper's five classifiers"
            body.append(sections.build_ranks_section(subset.summary, subset.ranking, title))
        body += sections.build_ranking_sections(self.summary, self.ranking)
        return Document("The paper's study, run again", self.verdict, body)

    def _build_depths_section(self) -> Section:
        summary = self.full_study.select_models(*_DEPTHS).summary
        train_rows = build_means_table(summary, "train_accuracy", 2).rows
        test_rows = build_means_table(summary, "test_accuracy", 2).rows
        rows = [
            [train[0], *map(" / ".join, zip(train[1:], test[1:], strict=True))]
            for train, test in zip(train_rows, test_rows, strict=True)
        ]
        table = SectionTable(["table", "1 layer", "2 layers", "3 layers"], rows)
        return Section("Training / test accuracy by depth (%)", [], table)

    def _build_ablations_section(self) -> Section:
        trials = self.full_study.select_models(*_DEPTHS, *_ABLATIONS).trials
        scores = trials.set_index(["table", "split", "model"])["test_accuracy"].unstack()
        deltas = scores[list(_ABLATIONS)].sub(scores["deep-tsk"], axis=0)
        frames = {name: deltas.loc[name] for name in self.tables}
        frames["mean"] = deltas.groupby("split").mean()
        rows = [[name, *frame.apply(_format_mean_delta)] for name, frame in frames.items()]
        note = (
            "Points of test accuracy against deep-tsk, ± the standard error over the splits. "
            "flat is one layer with as many rules. gamma 0 has no shift. In last votes only the "
            "last layer decides; literal also picks each rule's features by a fair coin."
        )
        table = SectionTable(["table", *_ABLATIONS], rows)
        return Section("What depth and the shift add", [note], table)


def _format_mean_delta(deltas: pd.Series) -> str:
    if deltas.isna().any():
        return "unfinished"
    return f"{deltas.mean():+.2f} ± {sections.format_statistic(deltas.sem(), 2)}"
