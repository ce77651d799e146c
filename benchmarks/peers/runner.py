"""Execution of a model in a separate process and environment, with a timeout."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
_THREADED_LIBRARIES = ["OMP", "OPENBLAS", "MKL", "NUMBA"]
_WARM_UP_TIMEOUT = 600


class WorkerError(Exception):
    """A worker process could not be installed or started, timed out or exited."""


def prepare_interpreter(environment, environments_directory):
    """Create or update `environment` with uv, and return its Python. None means this Python."""
    if environment is None:
        return sys.executable
    directory = environments_directory.resolve() / environment
    requirements = _PACKAGE_DIRECTORY / "requirements" / f"{environment}.txt"
    python = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    commands = (
        ["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, directory],
        ["uv", "pip", "install", "--quiet", "--python", python, "-r", requirements],
    )
    if any(subprocess.run(command).returncode for command in commands):
        raise WorkerError(f"uv could not install {requirements.name}")
    return python


class Runner:
    """A warmed-up worker process for one model, restarted after a crash or a timeout."""

    def __init__(self, spec, *, data_directory, environments_directory, n_threads, timeout):
        self._spec = spec
        self._data_directory = data_directory
        self._environments_directory = environments_directory
        self._n_threads = n_threads
        self._timeout = timeout
        self._process = self._start_error = None

    def measure_dataset(self, name):
        """Return one record per split of the dataset `name`, or one with the key `failure`."""
        try:
            if self._process is None:
                self._start_worker()
            print(name, file=self._process.stdin, flush=True)
            return self._read_response(self._timeout)
        except (WorkerError, OSError) as error:
            self.close()
            return [{"failure": str(error)}]

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _start_worker(self):
        if self._start_error:
            raise self._start_error
        job = {
            "adapter": self._spec.adapter,
            "params": dict(self._spec.params, n_threads=self._n_threads),
            "tasks": self._spec.tasks,
            "data_directory": str(self._data_directory.resolve()),
        }
        variables = {f"{name}_NUM_THREADS": str(self._n_threads) for name in _THREADED_LIBRARIES}
        if self._spec.import_path:
            variables["PYTHONPATH"] = str(self._spec.import_path)
        try:
            python = prepare_interpreter(self._spec.environment, self._environments_directory)
            self._process = subprocess.Popen(
                [python, "-m", "benchmarks.peers.measure", json.dumps(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=_PACKAGE_DIRECTORY.parents[1],
                env=os.environ | variables,
            )
            self._read_response(_WARM_UP_TIMEOUT)
        except (WorkerError, OSError) as error:
            self._start_error = WorkerError(f"worker failed to start: {error}")
            raise self._start_error from error

    def _read_response(self, timeout):
        with ThreadPoolExecutor(1) as reader:
            try:
                line = reader.submit(self._process.stdout.readline).result(timeout)
            except TimeoutError:
                self._process.kill()
                raise WorkerError(f"timed out after {timeout:g} s") from None
        if not line:
            raise WorkerError(f"worker exited with status {self._process.wait()}")
        return json.loads(line)
