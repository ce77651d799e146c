import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import softrules
from softrules.comparison.task_specs import TASK_SPECS
from softrules.tasks.links import LINKS
from softrules.tasks.losses.regression import REGRESSION_LOSSES
from softrules.tasks.registry import TASKS
from softrules.tasks.targets import PARSERS, TARGETS

PACKAGE = Path(softrules.__file__).parent
NAMES = {*TASKS, *LINKS, *REGRESSION_LOSSES}
CLASSES = {
    subclass.__name__
    for registry in (TASKS, TARGETS, PARSERS, LINKS, REGRESSION_LOSSES)
    for subclass in registry.values()
}


def test_module_import_graph_is_acyclic():
    """import-linter finds cycles among siblings, but not those through a package's __init__."""
    graph = grimp.build_graph("softrules", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "softrules.model.plan" in TopologicalSorter(imports).static_order()


def find_task_checks(source):
    """Return the lines of `source` that test for a particular task, link or loss."""
    lines = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.MatchValue):
            operands = (
                [node.value] if isinstance(node, ast.MatchValue) else [node.left, *node.comparators]
            )
            constants = (x for operand in operands for x in getattr(operand, "elts", [operand]))
            is_check = any(isinstance(x, ast.Constant) and x.value in NAMES for x in constants)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
            is_check = any(getattr(x, "id", "") in CLASSES for x in ast.walk(node.args[1]))
        elif isinstance(node, ast.If | ast.IfExp):
            is_check = ast.unparse(node.test).endswith(("rules.classes", ".class_names"))
        else:
            continue
        if is_check:
            lines.add(node.lineno)
    return sorted(lines)


@pytest.mark.parametrize(
    "source",
    [
        "rules.link in ('identity', 'log')",
        "task == 'regression'",
        "isinstance(target, ClassificationTarget)",
        "a if not model.rules.classes else b",
    ],
)
def test_task_checks_are_detected(source):
    assert find_task_checks(source) == [1]


def test_only_the_tasks_package_checks_for_a_task_or_link():
    paths = [path for path in PACKAGE.rglob("*.py") if PACKAGE / "tasks" not in path.parents]
    checks = {str(path): find_task_checks(path.read_bytes()) for path in paths}
    assert len(paths) > 200
    assert {name: lines for name, lines in checks.items() if lines} == {}


def test_every_task_is_in_every_registry():
    assert set(TASKS) == set(TARGETS) == set(PARSERS) == set(TASK_SPECS)
