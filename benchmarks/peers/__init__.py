"""The models of the accuracy benchmark. Each has an adapter: a module here with these functions.

`make_classifier(n_threads, **params)` and `make_regressor` return an unfitted estimator of data
frames; an adapter has those that its tasks need. `measure_size(model)` returns a `ModelSize`.
"""

from pathlib import Path
from typing import NamedTuple

from benchmarks.datasets import BINARY, MULTICLASS, REGRESSION

CLASSIFICATION_TASKS = (BINARY, MULTICLASS)
ALL_TASKS = (*CLASSIFICATION_TASKS, REGRESSION)


class ModelSpec(NamedTuple):
    """The adapter, environment and parameters of one model.

    `environment` names a file in requirements/, for a peer that is not a project dependency.
    `import_path` is a directory to import from first, such as another softrules version's src/.
    """

    adapter: str
    environment: str | None = None
    tasks: tuple[str, ...] = CLASSIFICATION_TASKS
    params: tuple[tuple[str, int], ...] = ()
    import_path: Path | None = None


FAST_PEERS = {
    "lightgbm": ModelSpec("boosting", tasks=ALL_TASKS),
    "forest": ModelSpec("forest"),
    "logistic": ModelSpec("logistic"),
    "ridge": ModelSpec("ridge", tasks=(REGRESSION,)),
}
SLOW_PEERS = {
    "catboost": ModelSpec("catboost", "catboost", ALL_TASKS),
    "ebm": ModelSpec("ebm", "interpret", (BINARY,)),
    "ebm-4-bags": ModelSpec("ebm", "interpret", params=(("outer_bags", 4),)),
    "figs": ModelSpec("figs", "imodels"),
    "rulefit": ModelSpec("rulefit", "imodels", (BINARY,)),
    "ex-fuzzy": ModelSpec("ex_fuzzy_rules", "ex_fuzzy"),
    "ex-fuzzy-ferl": ModelSpec("ex_fuzzy_ferl", "ex_fuzzy"),
    "highfis": ModelSpec("htsk", "highfis"),
}
# Maps a peer's name in reference.csv to its row label. Only these peers are quoted.
REFERENCE_NAMES = {
    "catboost": "catboost",
    "cubist": "cubist",
    "interpret 0.7.8 ebm": "ebm",
    "ebm": "ebm-4-bags",
    "imodels 3.0.4 figs": "figs",
    "imodels 3.0.4 rulefit": "rulefit",
    "ex-fuzzy 3.3.1 FuzzyRulesClassifier": "ex-fuzzy",
    "ex-fuzzy 3.3.1 DeepFERL": "ex-fuzzy-ferl",
    "highfis 0.36 HTSK": "highfis",
}
