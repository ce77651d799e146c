"""The `softrules` command. Each subcommand imports its dependencies only when it runs."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from softrules._utils.errors import InputError
from softrules._utils.version import __version__
from softrules.cli import process
from softrules.cli.terminal import configure_logging, print_note

# Each is a module, which defines the function `run_<name>` .
COMMANDS = "fit predict evaluate monitor show explain report diff export compare paper"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for name in COMMANDS.split():
    module = import_module(f"softrules.cli.{name}")
    app.command(name)(getattr(module, f"run_{name}"))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"softrules {__version__}")
        raise typer.Exit


_VERSION_OPTION = typer.Option("--version", callback=_print_version, help="Print the version.")


@app.callback()
def handle_global_options(version: Annotated[bool, _VERSION_OPTION] = False) -> None:
    """Turn a table into a scorecard and a few fuzzy rules that a person can read."""


def main() -> None:
    """Run the command, and report an error that the user can fix as one line on standard error."""
    process.configure_streams()
    process.install_signal_handlers()
    configure_logging()
    # Full garbage collections during imports and at exit take a third of a short run, so only the
    # young generations keep their thresholds.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    try:
        status = app(sys.argv[1:] or ["--help"], standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe.
        sys.exit(1)
    except InputError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _exit_with_error("there is not enough memory for this input")
    except typer.Abort:
        _exit_with_error("interrupted", 130)
    except Exception as error:
        # Typer does not export the base class of its usage errors.
        if not hasattr(error, "format_message"):
            raise
        _exit_with_error(f"{error.format_message()} (see --help)", 2)
    finally:
        process.flush_output_streams()


def _exit_with_error(message: str, status: int = 1) -> NoReturn:
    print_note(f"error: {' '.join(message.splitlines())}")
    sys.exit(status)
