"""The interface of an SQL dialect, with the fragments that most databases share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from string import ascii_lowercase, ascii_uppercase

from softrules._utils.errors import InputError
from softrules._utils.text import escape_unprintable, quote_text
from softrules.export.input_tables import ISO_DATE
from softrules.export.names import TERMINAL_CONTROL

CLOCK_CHARACTERS = "0123456789:. "
# With a larger exponent, a cast could overflow.
_NUMBER = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-2]?[0-9]{1,2})?"

Branches = list[tuple[str, str]]  # the (condition, value) pairs of a CASE


class Dialect(ABC):
    """Templates and methods map SQL to SQL, except those that write a name or a constant.

    A `cell` is a column of the user's table, of any type. A `text` came from `to_text`.
    """

    max_columns = max_steps = max_name_bytes = 10**6  # no limit
    max_stored_columns = 10**6  # the columns of a step that has a `fence`
    boolean_texts = ("false", "true")  # what `to_category_text` gives for a stored Boolean
    name_quote = '"'
    folds_unicode_names = False  # if False, only A to Z are case-insensitive in names
    has_float_literals = False  # if False, a constant needs an exponent to be a double
    padding = ""  # the value of the column `padding`, if `to_text` reads what to trim from it
    # Input steps without a `fence`, so that their constants and texts are not stored for each row.
    unfenced_steps: tuple[str, ...] = ("cells", "texts")
    fence = ""  # ends a step, so that the database does not inline it into later steps

    # Templates for `str.format`.
    double_cast = "CAST({} AS DOUBLE)"
    float_result = "{}"  # arithmetic on constants and doubles, as a double
    flush = "{}"  # a value that is safe to multiply where underflow is an error
    clip = "LEAST(GREATEST({}, {}), {})"  # the result for NULL depends on the database
    lowercase = f"TRANSLATE({{}}, '{ascii_uppercase}', '{ascii_lowercase}')"  # of A to Z
    position = "INSTR({}, {})"  # of a substring, from 1, or 0
    full_match = "{} ~ '^{}$'"
    strip_clock = f"TRIM(LEADING '{CLOCK_CHARACTERS}' FROM {{}})"
    epoch_days = "(CAST({} AS DATE) - DATE '1970-01-01')"  # NULL or an error for an invalid day
    text_cast = "CAST({} AS TEXT)"
    character = "CHR({})"  # of a code point
    is_text: str  # whether a cell is stored as text
    is_single = ""  # whether a cell is stored in single precision, if a query can detect that

    def __init__(self) -> None:
        self.name = type(self).__name__
        self.format_number = cache(self._format_number)  # An instance serves one query.

    def normalize_name(self, name: str) -> object:
        """Return a key that is equal for names that the database cannot distinguish."""
        return name.lower() if self.folds_unicode_names else name.encode().lower()

    def quote_name(self, name: str) -> str:
        if not name:
            raise InputError("SQL cannot refer to a table or column whose name is empty")
        return add_quotes(name, self.name_quote)

    def format_comment(self, comment: str) -> str:
        return f"-- {comment if comment.isprintable() else escape_unprintable(comment)}"

    def format_literal(self, value: bool | int | float | str) -> str:
        return self.quote_string(value) if isinstance(value, str) else repr(value).upper()

    def quote_string(self, value: str) -> str:
        """Return a constant in which no `TERMINAL_CONTROL` character is literal."""
        parts = [
            self.character.format(ord(part)) if i % 2 else add_quotes(part, "'")
            for i, part in enumerate(TERMINAL_CONTROL.split(value))
        ]
        return f"({self.join_texts(*parts)})" if parts[1:] else parts[0]

    def format_text(self, value: str) -> str:
        """Return a constant to compare with a text."""
        return self.quote_string(value)

    def format_texts(self, values: Iterable[str]) -> str:
        return f"({', '.join(map(self.format_text, values))})"

    def _format_number(self, value: float) -> str:
        """Return a constant that is not a DECIMAL, whose products would round or overflow."""
        text = repr(float(value) + 0.0)
        return text if self.has_float_literals or "e" in text else f"{text.removesuffix('.0')}e0"

    def build_max(self, values: Sequence[str]) -> str:
        return f"GREATEST({', '.join(values)})"

    def build_clip(self, value: str, low: float, high: float) -> str:
        return self.clip.format(value, self.format_number(low), self.format_number(high))

    def join_texts(self, *texts: str) -> str:
        return " || ".join(texts)

    def is_number(self, text: str) -> str:
        return self.full_match.format(text, _NUMBER)

    def is_iso_date(self, text: str, clock: str, zone: str) -> str:
        return self.full_match.format(text, ISO_DATE)

    def parse_native_dates(self, text: str) -> Branches:
        """Return seconds since 1970, for the forms that the database parses fast and correctly."""
        return []

    def parse_intervals(self, cell: str) -> Branches:
        """Return seconds, for the database's duration type."""
        return []

    def to_numeric_text(self, cell: str) -> str:
        """Return a cheaper `to_text`, which is valid only for digits."""
        return self.to_text(cell)

    def remove_unit(self, cell: str, unit: str) -> str:
        """Return `to_numeric_text` of `cell` without the text `unit`."""
        text = self.to_numeric_text(cell)
        return self.to_numeric_text(f"REPLACE({text}, {self.quote_string(unit)}, '')")

    def to_category_text(self, cell: str) -> str:
        """Return `to_text`, with enough digits of a stored number to identify it."""
        return self.to_text(cell)

    def to_date_text(self, cell: str) -> str:
        """Return `to_text`, with a date or timestamp in ISO form under any session settings."""
        return self.to_text(cell)

    def build_error(self, message: str, text: str) -> str:
        """Return an expression that fails with an error that quotes `message` and `text`."""
        return self.double_cast.format(self.join_texts(self.quote_string(f"{message}: "), text))

    @abstractmethod
    def to_text(self, cell: str) -> str:
        """Return `cell` without padding, to be compared by character whatever its collation."""

    @abstractmethod
    def parse_typed_numbers(self, cell: str) -> Branches:
        """Return a double, for the numeric and Boolean types. NaN becomes NULL."""


def add_quotes(text: str, quote: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the null character in {quote_text(text)}")
    return quote + text.replace(quote, quote * 2) + quote
