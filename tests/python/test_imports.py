"""The package's modules import one another in one direction only."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import dspack

ROOT = Path(dspack.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in [*ROOT.rglob("*.py"), ROOT / "_native.pyi"]
}


def imports_in(node, package):
    """Those inside functions count too. Those for the type checker never run."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        children = node.orelse
    else:
        children = ast.iter_child_nodes(node)
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            submodule = f"{module}.{alias.name}"
            yield submodule if submodule in FILES else module
    for child in children:
        yield from imports_in(child, package)


def test_the_modules_form_no_cycle_of_imports():
    graph = {}
    for name, path in FILES.items():
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        graph[name] = FILES.keys() & imports_in(ast.parse(path.read_bytes()), package)
    assert {"dspack._keys", "dspack._columns"} <= graph["dspack._view"]
    graphlib.TopologicalSorter(graph).prepare()  # A CycleError names the modules.
