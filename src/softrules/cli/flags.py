"""Replacement of a `parameter` in a library message by the command's flag."""

import re

_PARAMETERS = """
    categorical class_weight costs day_first decimal decrease_only dialect drop encoding fixed folds
    gamma header header_line increase_only keep loss max_columns max_conditions max_rules missing
    models monotone n_candidates n_jobs n_rules n_terms numeric positive_class quote reasons
    reasons_by repeats scheduler score_scale seed sep sheet table target target_recall task terms
    special_codes threshold time_limit to
"""
FLAG_BY_PARAMETER = {name: f"--{name.replace('_', '-')}" for name in _PARAMETERS.split()} | {
    "sample_weight": "--weight",
    "groups": "--group",
    "times": "--time",
    "C": "--C",
    "wording": "--reason-wording",
    "random_state": "--seed",
    "check_target=False": "--no-check-target",
    "interval": "--interval",
    "header=False": "--no-header",
    "day_first=False": "--month-first",
}


def substitute_flags(text: str) -> str:
    return re.sub(r"`((\w+)(?:=([^`]+))?)`", _format_flag, text)


def _format_flag(match: re.Match[str]) -> str:
    argument, name, value = match.groups()
    if argument in FLAG_BY_PARAMETER or name not in FLAG_BY_PARAMETER:
        return FLAG_BY_PARAMETER.get(argument, match[0])
    flag = FLAG_BY_PARAMETER[name]
    return flag if value == "True" else " ".join([flag, value.strip("[]\"'")])
