"""Text tokens that denote a missing value or a boolean."""

from string import ascii_letters

# Spreadsheet formula errors, in the most common locales. SPSS writes #NULL!.
_FORMULA_ERRORS = (
    *("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#N/D", "#VALOR!"),
    *("#¡VALOR!", "#¡DIV/0!", "#¡REF!", "#¡NUM!", "#¿NOMBRE?", "#¡NULO!", "#NULO!", "#NUL!"),
    *("#NOME?", "#NÚM!", "#VALORE!", "#RIF!", "#N/B", "#DEEL/0!", "#WAARDE!", "#VERW!", "#NAAM?"),
    *("#GETAL!", "#Н/Д", "#ДЕЛ/0!", "#ЗНАЧ!", "#ССЫЛКА!", "#ИМЯ?", "#ЧИСЛО!", "#N/D!", "#DZIEL/0!"),
    *("#ARG!", "#ADR!", "#N/A N/A", "Err:502", "Err:504"),
)
# The extended missing values of Stata and SAS.
EXTENDED_MISSING_TOKENS = frozenset(f".{letter}" for letter in f"{ascii_letters}_")
# Missing in any column.
ALWAYS_MISSING_TOKENS = frozenset({"", "?", "#N/A", *_FORMULA_ERRORS})
# Written by programs for a missing value, and rarely a real category.
PROGRAM_NULL_TOKENS = frozenset({"NA", "<NA>", "NaN", "nan", "NULL", "\\N", "."})
# Lowercase (false, true) pairs.
BOOLEAN_TOKEN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
# May denote a missing value in a categorical column too.
NULL_TOKENS = PROGRAM_NULL_TOKENS | {"N/A", "n/a", "null"}
# The only tokens that a model of format 1 treats as a missing category.
COMMON_MISSING_TOKENS = frozenset(
    variant
    for token in (
        *("NA", "N/A", "n.a.", "#N/A", "<NA>", "NaN", "NaT", "null", "None", "nil", "missing"),
        *("", "?", "-", "--", "---", "–", "—", ".", "\\N"),
    )
    for variant in (token, token.lower(), token.upper(), token.capitalize())
)
# Missing in number and date columns. In a categorical column they may be real values.
MISSING_TOKENS = COMMON_MISSING_TOKENS | ALWAYS_MISSING_TOKENS | EXTENDED_MISSING_TOKENS
