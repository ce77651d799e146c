"""The options, checkpoint and outputs that `compare` and `paper` share."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from softrules._utils.output import write_together
from softrules.cli.terminal import print_note

if TYPE_CHECKING:
    from softrules.comparison.results import Study

_OutputOption = partial(Option, metavar="FILE", rich_help_panel="Outputs")
ReportOption = Annotated[Path | None, _OutputOption(help="Write an HTML page.")]
CsvOption = Annotated[Path | None, _OutputOption(help="Write a row per table and model.")]
LatexOption = Annotated[Path | None, _OutputOption(help="Write LaTeX tables.")]
_DIAGRAM_HELP = "Write the critical-difference diagram: .pdf, .svg or .png."
DiagramOption = Annotated[Path | None, _OutputOption(help=_DIAGRAM_HELP)]
_JOBS_HELP = "The number of processes. By default one per core."
JobsOption = Annotated[int | None, Option(min=1, metavar="N", help=_JOBS_HELP)]
_CHECKPOINT_HELP = "Save each result to this file, and reuse the results in it."
CheckpointOption = Annotated[Path | None, Option(metavar="FILE", help=_CHECKPOINT_HELP)]
TIME_LIMIT_OPTION = Option(metavar="SECONDS", help="The timeout for one model on one split.")


@contextmanager
def manage_checkpoint(checkpoint: Path | None, *arguments: object) -> Iterator[Path | None]:
    """Yield `checkpoint`, or else a hidden file for these `arguments` that success removes."""
    hidden_path = None
    if checkpoint is None and os.access(".", os.W_OK):
        digest = hashlib.sha256(ascii(arguments).encode()).hexdigest()[:12]
        checkpoint = hidden_path = Path(f".softrules-study-{digest}.jsonl")
    if checkpoint and checkpoint.exists():
        print_note(f"Resuming from {checkpoint}.")
    try:
        yield checkpoint
    except KeyboardInterrupt:
        if checkpoint:
            print_note("Interrupted. Run the same command again to resume.")
        raise
    if hidden_path:
        hidden_path.unlink(missing_ok=True)


def write_outputs(
    study: "Study", report: Path | None, csv: Path | None, latex: Path | None, diagram: Path | None
) -> None:
    """Write the requested files before printing `study`, so that a broken pipe cannot lose them."""
    writers = study.save_html, study.save_csv, study.save_latex, study.save_diagram
    notes = []
    with write_together():
        for path, write_file in zip((report, csv, latex, diagram), writers, strict=True):
            if path and (path is not diagram or study.ranking):
                write_file(path)
                notes.append(f"Wrote {path}.")
            elif path:
                notes.append(f"Too few models finished to draw {path}.")
    print_note(*notes)
    print(study)
