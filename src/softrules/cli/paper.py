"""`softrules paper`: the study of the paper on RCC-DTSK-C."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from softrules._utils.output import check_output_paths
from softrules.cli import studies
from softrules.cli.terminal import show_progress


def run_paper(
    directory: Annotated[
        Path, Argument(metavar="DIRECTORY", help="Contains any of the paper's six datasets.")
    ],
    repeats: Annotated[int, Option(metavar="N", help="The number of random 75/25 splits.")] = 10,
    n_jobs: studies.JobsOption = None,
    time_limit: Annotated[float, studies.TIME_LIMIT_OPTION] = 600,
    checkpoint: studies.CheckpointOption = None,
    report: studies.ReportOption = None,
    csv: studies.CsvOption = None,
    latex: studies.LatexOption = None,
    diagram: studies.DiagramOption = None,
) -> None:
    """Reproduce the study in the paper on RCC-DTSK-C, beside screened rules and the rule search."""
    from softrules.comparison import paper, paper_datasets, results

    files = paper_datasets.find_paper_datasets(directory)
    input_paths = [path for paths in files.values() for path in paths]
    check_output_paths(input_paths, [report, csv, latex, diagram, checkpoint])
    if diagram:
        results.get_diagram_format(diagram, len(files), len(paper.RANKED_MODELS))
    with studies.manage_checkpoint(checkpoint, directory) as checkpoint_path:
        with show_progress():
            study = paper.reproduce_paper(files, repeats, n_jobs, time_limit, checkpoint_path)
        studies.write_outputs(study, report, csv, latex, diagram)
