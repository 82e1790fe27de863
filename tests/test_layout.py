"""Subpackages meet through their public names, and no files import each other in a circle."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import skfedfs

ROOT = Path(skfedfs.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}
GUIDE = (Path(__file__).parents[1] / "docs" / "guide" / "extending.md").read_text(encoding="utf-8")
#: The hooks that the manual's table makes public, and scikit-learn's protocol for parameters.
CONTRACT = {*re.findall(r"^\| `(_\w+)\(", GUIDE, re.MULTILINE), "_parameter_constraints"}


def owner_of(module):
    return ".".join(module.split(".")[:2])


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def imports(tree):
    """Yield the module and the name of each import from this package, even for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skfedfs"):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield (whole, "") if whole in FILES else (node.module, alias.name)


def private_attributes(tree):
    """Return the private attributes that the classes of `tree` have, and those used on others."""
    own, used = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.ClassDef(body=body):
                for each in body:
                    targets = getattr(each, "targets", [getattr(each, "target", each)])
                    own |= {getattr(t, "id", getattr(t, "name", "")) for t in targets}
            case ast.Attribute(value=ast.Name("self" | "cls"), attr=name, ctx=context):
                own |= {name} if isinstance(context, ast.Store) else set()
            case ast.Attribute(value=ast.Call(ast.Name("super"))):
                pass
            case ast.Attribute(attr=name):
                used.add(name)
            case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
                used.add(name)
    return set(filter(is_private, own)), set(filter(is_private, used))


def trespasses(trees):
    owners, uses = defaultdict(set), []
    for module, tree in trees.items():
        own, used = private_attributes(tree)
        for name in own:
            owners[name].add(owner_of(module))
        uses += [(module, name) for name in used - CONTRACT]
    return [(m, name) for m, name in uses if owners[name] and owner_of(m) not in owners[name]]


def uses_flower(tree):
    """Find an import statement, or a string such as `import_module` would be given."""
    for node in ast.walk(tree):
        match node:
            case ast.alias(name) | ast.ImportFrom(str(name)) | ast.Constant(str(name)):
                if re.fullmatch(r"flwr([.:][\w.:]*)?", name):
                    return True
    return False


def test_no_subpackage_imports_a_private_part_of_another():
    found = []
    for module, tree in TREES.items():
        for source, name in imports(tree):
            inside = [*source.split(".")[2:], name]
            if owner_of(source) != owner_of(module) and any(map(is_private, inside)):
                found.append((module, source, name))
    assert found == []


def test_no_subpackage_uses_a_private_attribute_of_another():
    assert trespasses(TREES) == []


@pytest.mark.parametrize("use", ["it._secret", "it._secret = 1", "getattr(it, '_secret', 0)"])
def test_such_a_use_is_found(use):
    owner = ast.parse("class It:\n def __init__(self): self._secret = 0")
    trees = {"skfedfs.a._x": owner, "skfedfs.a._y": ast.parse(use), "skfedfs.b": ast.parse(use)}
    assert trespasses(trees) == [("skfedfs.b", "_secret")]


def test_no_circle():
    graph = {module: {source for source, _ in imports(tree)} for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)


def test_only_the_adapter_imports_flower():
    users = {owner_of(module) for module, tree in TREES.items() if uses_flower(tree)}
    assert users == {"skfedfs.flower"}


@pytest.mark.parametrize(
    "form", ["import flwr", "import os, flwr.app as a", "from flwr.app import A", "load('flwr')"]
)
def test_any_form_of_that_import_is_found(form):
    assert uses_flower(ast.parse(form))
