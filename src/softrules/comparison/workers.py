"""Execution of trials in worker processes, which isolate timeouts and crashes."""

import math
import signal
import time
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import ExitStack

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from softrules.comparison.trials import Trial, TrialResult, build_failure_result, warm_up_estimators

_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_IDLE_TIMEOUT = 30  # seconds, after which a worker whose parent was killed exits


def run_trials(
    trials: Iterator[Trial], process_count: int, time_limit: float | None
) -> Generator[tuple[Trial, TrialResult], None, None]:
    """Yield (trial, result) in completion order, advancing `trials` only for an idle worker."""
    if process_count == 1 and time_limit is None:
        for trial in trials:
            warm_up_estimators(trial.model)
            yield trial, trial.evaluate_model()
        return
    workers = [_Worker(time_limit or math.inf) for _ in range(process_count)]
    try:
        while True:
            for worker in workers:
                if worker.trial is None and (next_trial := next(trials, None)):
                    worker.start_trial(next_trial)
            running = {worker: worker.trial for worker in workers if worker.trial}
            if not running:
                return
            timeout = min(worker.deadline for worker in running) - time.monotonic()
            wait([worker.future for worker in running], min(max(timeout, 0), 1), FIRST_COMPLETED)
            for worker, trial in running.items():
                if result := worker.poll_result():
                    worker.trial = None
                    yield trial, result
    finally:
        for worker in workers:
            worker.stop_process()


class _Worker:
    """A process that runs one trial at a time, after a warm-up that `time_limit` excludes."""

    def __init__(self, time_limit: float) -> None:
        self.time_limit = time_limit
        self.pool: ProcessPoolExecutor | None = None
        self.trial: Trial | None = None

    def start_trial(self, trial: Trial) -> None:
        self.trial = trial
        self.deadline = math.inf
        with ExitStack() as stack:
            # The child inherits the blocked SIGHUP, and so waits for the parent to terminate it.
            if hasattr(signal, "SIGHUP"):
                previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
            self.pool = self.pool or ProcessPoolExecutor(
                1, timeout=_IDLE_TIMEOUT, initializer=_ignore_interrupts, env=_ENVIRONMENT
            )
            self.future = self.pool.submit(warm_up_estimators, trial.model)

    def poll_result(self) -> TrialResult | None:
        """Return the trial's result, or None while the warm-up or the trial is running."""
        assert self.pool and self.trial
        if not self.future.done():
            if time.monotonic() < self.deadline:
                return None
            self.stop_process()
            return TrialResult("timed out", problem=f"a split took over {self.time_limit:g} s")
        if error := self.future.exception():
            self.stop_process()
            if isinstance(error, BrokenProcessPool):
                return TrialResult("failed", problem="its process died, perhaps for lack of memory")
            return build_failure_result(error)
        if (result := self.future.result()) is None:  # The warm-up has finished.
            self.future = self.pool.submit(self.trial.evaluate_model)
            self.deadline = time.monotonic() + self.time_limit
        return result

    def stop_process(self) -> None:
        if self.pool:
            self.pool.shutdown(kill_workers=self.trial is not None)
            self.pool = None


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles SIGINT.
