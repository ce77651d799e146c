"""The manual's examples run, its links resolve, and it omits no flag, name or field."""

import re
import shlex
import tomllib
from pathlib import Path

import msgspec
import pytest
import typer
from matplotlib import pyplot

import softrules
from softrules.cli import app
from softrules.model import Model

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
# The pages whose commands run too. Those of other pages name files that the reader brings.
GUIDES = [
    ROOT / "README.md",
    *(DOCS / f"{name}.md" for name in ("tutorial", "credit-scorecard", "clinical-model")),
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read_page(page):
    return page.read_text(encoding="utf-8")


def get_page_name(page):
    return page.name


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program not in ("pip", "uv"):  # The README also says how to install and test.
        assert program == "softrules"
        assert not app(arguments, standalone_mode=False)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in read_page(p)], ids=get_page_name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    text, names = read_page(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # The padding makes a traceback give the line of the page.
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + code, page, "exec"), names)
        elif language == "sh" and page in GUIDES:
            for line in code.replace("\\\n", "").splitlines():
                run_command(line)
    pyplot.close("all")


def collect_anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read_page(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", read_page(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in collect_anchors(target), link


def test_readme_lists_every_page():
    manual = read_page(ROOT / "README.md").partition("\n## Manual\n")[2]
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in manual] == []


def test_architecture_page_repeats_the_layers_contract():
    blocks = BLOCK.findall(read_page(DOCS / "architecture.md"))
    (documented,) = (code for language, code in blocks if language == "toml")
    documented_contract, enforced = (
        tomllib.loads(text)["tool"]["importlinter"]["contracts"][0]
        for text in (documented, read_page(ROOT / "pyproject.toml"))
    )
    assert documented_contract == enforced


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_command_page_documents_every_flag(name):
    sections = dict(part.split("\n", 1) for part in read_page(DOCS / "command.md").split("\n## "))
    documented = set(re.findall(r"--?\w[\w-]*", sections[name] + sections["Reading a table"]))
    options = typer.main.get_command(app).commands[name].params
    flags = [option.opts for option in options if option.param_type_name == "option"]
    assert [spellings for spellings in flags if documented.isdisjoint(spellings)] == []


def collect_code_words(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", BLOCK.sub("", read_page(page))))))


def test_api_page_documents_every_public_name():
    names = set(softrules.__all__)
    for estimator in (
        softrules.FuzzyRuleClassifier,
        softrules.FuzzyRuleRegressor,
        softrules.DeepTSKClassifier,
    ):
        names |= {
            name
            for base in estimator.__mro__
            if base.__module__.startswith("softrules")
            for name in vars(base)
            if not name.startswith("_") and not name.endswith("_request")
        }
    assert names - collect_code_words(DOCS / "api.md") == set()


def iter_field_names(type_info, visited):
    """Yield the saved field names. `visited` holds the ids of types, since some are recursive."""
    if id(type_info) in visited:
        return
    visited.add(id(type_info))
    for field in getattr(type_info, "fields", ()):
        yield field.encode_name
        yield from iter_field_names(field.type, visited)
    for part in (*getattr(type_info, "types", ()), getattr(type_info, "item_type", None)):
        if part is not None:
            yield from iter_field_names(part, visited)


def test_format_page_documents_every_saved_field():
    saved = set(iter_field_names(msgspec.inspect.type_info(Model), set()))
    assert {"peaks", "recurrence"} < saved
    assert saved - collect_code_words(DOCS / "model-format.md") == set()
