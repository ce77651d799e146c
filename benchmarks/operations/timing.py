"""Timers, and the Markdown table of cost ratios."""

import time
from typing import NamedTuple


class Measurement(NamedTuple):
    """The cost of an operation in softrules and in a peer, in `unit`."""

    operation: str
    table_name: str
    cost: float
    peer_cost: float
    peer_name: str
    target_ratio: float | None = None  # An upper bound on `ratio`.
    unit: str = "s"

    @property
    def ratio(self):
        return self.cost / self.peer_cost

    @property
    def ratio_to_target(self):
        """`ratio` divided by `target_ratio`, or by 1 if there is no target."""
        return self.ratio / (self.target_ratio or 1)


def time_call(function):
    """Return the wall-clock seconds of `function()`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_interleaved(*functions, budget=0.6, max_rounds=200):
    """Return the minimum seconds of each of `functions`, repeating them for `budget` seconds.

    The calls are interleaved, so that all of them run under the same background load.
    """
    rounds = []
    while len(rounds) < max_rounds and sum(map(sum, rounds)) < budget:
        rounds.append([time_call(function) for function in functions])
    return [min(times) for times in zip(*rounds, strict=True)]


def format_table(rows):
    """Return `rows` as Markdown, marking the one with the maximum `ratio_to_target`."""
    worst_row = max(rows, key=lambda row: row.ratio_to_target)
    header = [
        "| Operation | Table | softrules | Peer or floor | Its cost | Ratio | Aim |",
        "|---|---|--:|---|--:|--:|---|",
    ]
    return "\n".join([*header, *(format_row(row, row is worst_row) for row in rows)])


def format_row(row, is_worst=False):
    ratio = f"**{row.ratio:.2f}, worst**" if is_worst else f"{row.ratio:.2f}"
    status = ", missed" if row.ratio_to_target > 1 else ""
    target = f"{row.target_ratio:g}{status}" if row.target_ratio else ""
    cost, peer_cost = (_format_cost(value, row.unit) for value in (row.cost, row.peer_cost))
    cells = row.operation, row.table_name, cost, row.peer_name, peer_cost, ratio, target
    return f"| {' | '.join(cells)} |"


def _format_cost(value, unit):
    return f"{value * 1e3:.3g} ms" if unit == "s" and value < 0.9995 else f"{value:.3g} {unit}"
