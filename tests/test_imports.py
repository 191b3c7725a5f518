"""Imports run one way."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from tests.conftest import ROOT


def imports():
    """For each module, all that it imports, also inside functions."""
    found = defaultdict(set)
    for path in (ROOT / "flowsurv").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found[module] |= {prefix + alias.name for alias in node.names}
    return found


@pytest.mark.parametrize("depth", [2, 3])
def test_no_package_or_module_imports_one_that_imports_it(depth):
    def owner(name):
        parts = name.split(".")
        return ".".join(parts[: depth if (ROOT / "flowsurv" / parts[1]).is_dir() else 2])

    graph = defaultdict(set)
    for module, names in imports().items():
        graph[owner(module)] |= {owner(name) for name in names if name.startswith("flowsurv.")} - {owner(module)}
    assert len(list(TopologicalSorter(graph).static_order())) > 30


def test_only_the_dashboard_imports_streamlit():
    users = {module for module, names in imports().items() if any(name.startswith("streamlit") for name in names)}
    assert {module.split(".")[1] for module in users} == {"dashboard"}
