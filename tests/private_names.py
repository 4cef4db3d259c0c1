"""Part of `make lint`: lists each place where one package of the library uses another's private name.

A private name belongs to the packages that define it: as a function, a class, a class's attribute or a slot, or by
assigning to it on `self`. Any other use, as an attribute or in an import, is reported.
"""

import ast
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent / "tinygrad_edu"
OF_NAMED_TUPLES = {"_replace", "_fields", "_asdict"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in OF_NAMED_TUPLES


def defined_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node.value) == "self"
        ):
            yield node.attr


def used_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr, node.lineno
        elif isinstance(node, ast.ImportFrom) and node.level and node.module:
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            yield from ((x.value, node.lineno) for x in node.args[1:2] if isinstance(x, ast.Constant))


def trespasses(root=ROOT):
    trees = {path: ast.parse(path.read_text("utf-8")) for path in sorted(root.rglob("*.py"))}
    owners = defaultdict(set)
    for path, tree in trees.items():
        for name in filter(is_private, defined_in(tree)):
            owners[name].add(path.relative_to(root).parts[0])
    return [
        f"{path.relative_to(root.parent)}:{line}: {name} is private to {', '.join(sorted(owners[name]))}"
        for path, tree in trees.items()
        for name, line in used_in(tree)
        if name in owners and path.relative_to(root).parts[0] not in owners[name]
    ]


if __name__ == "__main__":
    sys.exit("\n".join(trespasses()) or 0)
