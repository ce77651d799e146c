"""Measure accuracy, size and time of FuzzyRuleClassifier, FuzzyRuleRegressor and their peers.

Metrics are averaged within a dataset, then over a collection's datasets. uv creates a separate
environment for each slow peer. A peer that is not run is quoted from the collection's
reference.csv. For highFIS, UV_TORCH_BACKEND=cpu avoids the download of PyTorch's CUDA build.
"""

import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd

from benchmarks import datasets
from benchmarks.accuracy_report import METRICS, PRIMARY_PEER, SOFTRULES_PREFIX, format_report
from benchmarks.peers import ALL_TASKS, FAST_PEERS, SLOW_PEERS, ModelSpec
from benchmarks.peers.runner import Runner

OUTPUT_DIRECTORY = Path(__file__).resolve().parent / "out"
PEERS = FAST_PEERS | SLOW_PEERS


def parse_options():
    parser = datasets.create_parser(__doc__)
    datasets.add_dataset_options(parser)
    add = parser.add_argument
    add("--extra", nargs="+", metavar="SET", default=[], help="datasets to show but not average")
    add("--rules", nargs="*", type=int, default=[10, 30], help="values of max_rules")
    add("--peers", nargs="*", choices=PEERS, default=list(FAST_PEERS), help="besides LightGBM")
    add("--slow", action="store_true", help=f"also run {', '.join(SLOW_PEERS)}")
    add("--baseline", type=Path, metavar="CHECKOUT", help="also run this version's classifier")
    add("--threads", type=int, default=1, help="thread count of every model")
    add("--time-limit", type=float, default=600, help="timeout in seconds per model and dataset")
    environments = OUTPUT_DIRECTORY / "environments"
    add("--environments", type=Path, default=environments, help="directory for the slow peers")
    add("--output", type=Path, default=OUTPUT_DIRECTORY / "accuracy.csv", help="one row per fit")
    options = parser.parse_args()
    if options.baseline and not (options.baseline / "src" / "softrules").is_dir():
        parser.error(f"--baseline {options.baseline} is not a checkout of softrules")
    return options


def select_models(options):
    """Return the `ModelSpec` of each model to run, by its row label."""
    specs = {
        f"{SOFTRULES_PREFIX}-{n}": ModelSpec("fuzzy_rules", None, ALL_TASKS, (("max_rules", n),))
        for n in options.rules
    }
    if options.baseline:
        specs["baseline"] = ModelSpec("fuzzy_rules", import_path=options.baseline.resolve() / "src")
    peer_names = [PRIMARY_PEER, *options.peers, *(SLOW_PEERS if options.slow else [])]
    return specs | {name: PEERS[name] for name in peer_names}


def run_models(options, catalog):
    """Return one row per model, dataset and seed. Models are interleaved to equalize the load."""
    specs = select_models(options)
    settings = {
        "data_directory": options.data,
        "environments_directory": options.environments,
        "n_threads": options.threads,
        "timeout": options.time_limit,
    }
    records = []
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        runners = {
            model: stack.enter_context(closing(Runner(spec, **settings)))
            for model, spec in specs.items()
        }
        for name, collection, task in catalog[["collection", "task"]].itertuples():
            print(name, end=" ", file=sys.stderr, flush=True)
            for model, runner in runners.items():
                if task in specs[model].tasks:
                    key = {"collection": collection, "data": name, "model": model}
                    records += [key | record for record in runner.measure_dataset(name)]
            columns = ["collection", "data", "model", "seed", *METRICS, "failure"]
            fits = pd.DataFrame(records, columns=columns)
            fits.to_csv(options.output, index=False)
    print(file=sys.stderr)
    return fits


def main():
    options = parse_options()
    averaged_names = datasets.select_datasets(options).index
    catalog = datasets.find_datasets(options.data, [*averaged_names, *options.extra])
    for collection, fits in run_models(options, catalog).groupby("collection", sort=False):
        reference = datasets.read_reference(options.data, collection)
        print(format_report(collection, fits, reference, averaged_names))
    print(f"{options.threads} thread(s) each. Every fit is in {options.output}")


if __name__ == "__main__":
    main()
