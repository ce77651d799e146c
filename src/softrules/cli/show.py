"""`softrules show`: print a model's rules."""

from typing import Annotated, Literal

import typer

from softrules.cli.options import LanguageOption, ModelArgument

StyleOption = Annotated[
    Literal["page", "rules"],
    typer.Option(help="'rules' prints IF-THEN rules and their membership functions."),
]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", help="Also cover values of a kind that training did not have.")
]


def run_show(
    model: ModelArgument,
    language: LanguageOption = None,
    style: StyleOption = "page",
    verbose: VerboseOption = False,
) -> None:
    """Print a model's rules."""
    from softrules.model.serialization import read_model
    from softrules.reporting.results import PAGE_FORMATTERS

    rules = read_model(model).rules
    print(PAGE_FORMATTERS[style](rules, language or rules.language, verbose=verbose))
