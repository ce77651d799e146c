"""A baseline's rules as text, in the data's own names and units."""

from collections.abc import Iterator
from dataclasses import dataclass

from softrules._utils.text import format_name
from softrules.model.structure import Variable
from softrules.reporting.value_formatting import format_value
from softrules.schema.columns import Column


@dataclass(frozen=True, repr=False)
class RuleList:
    """A line of text per rule, and a `note` on how the rules combine."""

    rules: tuple[str, ...]
    note: str

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[str]:
        return iter(self.rules)

    def __repr__(self) -> str:
        width = len(str(len(self)))
        lines = [f"{number:>{width}}  {rule}" for number, rule in enumerate(self, 1)]
        return "\n".join([*(lines or ["No rules."]), "", self.note])


def format_if_then(conditions: list[str], outcome: str) -> str:
    return f"IF {' AND '.join(conditions)} THEN {outcome}" if conditions else f"ALWAYS {outcome}"


def format_cell(column: Column, value: float) -> str:
    """Format an encoded `value` of `column` as a category, number or date."""
    if column.kind == "category":
        return format_name(column.categories[int(value)])
    return format_value(Variable(column.name, column.kind, ()), value)


def format_comparison(column: Column, operator: str, value: float) -> str:
    return f"{format_name(column.name)} {operator} {format_cell(column, value)}"


def format_class(target_name: str, label: object) -> str:
    return f"{format_name(target_name)} is {format_name(str(label))}"
