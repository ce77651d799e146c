import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.models import make_churn_estimator

MAIN = "from softrules.cli import main; main()"
# The tests themselves may run under nohup, or in the background.
DEFAULT_SIGNALS = """
import signal
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
"""
# A command that waits for a line of input while its output is still a temporary file.
WAIT_SCRIPT = f"""
from softrules._utils.output import write_atomically
from softrules.cli import app

@app.command("wait")
def wait_for_input():
    with write_atomically("out.txt") as temporary_path:
        temporary_path.write_text("complete")
        print("ready", flush=True)
        input()

{MAIN}
"""
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and a shell")


@pytest.fixture
def shell(tmp_path):
    make_churn_estimator().save(tmp_path / "m.json")
    (tmp_path / "t.csv").write_text("plan,tenure\nweekly,3\n")

    def run_shell(line, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        line = f'"{sys.executable}" -c "{MAIN}" {line}'
        return subprocess.run(line, shell=True, cwd=tmp_path, text=True, **streams)

    return run_shell


def start_waiting_command(directory, preamble):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", preamble + WAIT_SCRIPT, "wait"]
    process = subprocess.Popen(command, cwd=directory, text=True, **pipes)
    assert process.stdout.readline() == "ready\n"
    return process


@requires_posix
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "SIGINT"])
def test_signal_leaves_no_temporary_file_or_traceback(tmp_path, name):
    signal_number = getattr(signal, name)
    with start_waiting_command(tmp_path, DEFAULT_SIGNALS) as process:
        assert list(tmp_path.iterdir())
        process.send_signal(signal_number)
        assert process.wait() == 128 + signal_number
        assert "Traceback" not in process.stderr.read()
    assert list(tmp_path.iterdir()) == []


@requires_posix
def test_sighup_terminates_study_and_workers_without_traceback(tmp_path):
    arguments = (
        "compare sample:cars --models ridge --repeats 999 --n-jobs 2 --checkpoint checkpoint"
    )
    command = [sys.executable, "-c", DEFAULT_SIGNALS + MAIN, *arguments.split()]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=tmp_path, **options) as process:
        checkpoint = tmp_path / "checkpoint"
        while process.poll() is None and not (
            checkpoint.exists() and "outcome" in checkpoint.read_text()
        ):
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGHUP)
        errors = process.communicate(timeout=20)[1]
    assert (process.returncode, errors.count("\n")) == (129, 1)


@requires_posix
def test_sighup_is_ignored_under_nohup(tmp_path):
    with start_waiting_command(
        tmp_path, "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    ) as process:
        process.send_signal(signal.SIGHUP)
        process.communicate("\n")
    assert (process.returncode, (tmp_path / "out.txt").read_text()) == (0, "complete")


@requires_posix
def test_closed_stream_neither_stops_command_nor_mixes_output(shell):
    process = shell("predict m.json t.csv >&-")
    assert (
        process.returncode == 0 and "weekly" in process.stderr and "Traceback" not in process.stderr
    )
    process = shell("predict m.json t.csv 2>&-")
    assert (process.returncode, len(process.stdout.splitlines())) == (0, 2)


@requires_posix
def test_broken_pipe_exits_without_message(shell):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = shell("show m.json", stdout=write_fd)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (1, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_prints_one_error_line(shell):
    process = shell("show m.json >/dev/full")
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "No space left" in process.stderr
