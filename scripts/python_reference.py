"""Writes docs/python-reference.md from the docstrings: python scripts/python_reference.py"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import recourse_core

PAGE = Path(__file__).parent.parent / "docs/python-reference.md"
OPENING = """\
# The Python reference

<!-- Written by scripts/python_reference.py from the docstrings. -->

This page lists every public function and class, with its parameters. Import each of them from `recourse_core`. Bad
input raises `InputError`, which is a `ValueError`. For examples, see [the Python interface](python.md).
"""
# Public methods that serve the product's own flows.
FOR_FLOWS = {"Adviser.of", "Adviser.without_training_rows", "Adviser.confirm_models"}
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n", re.MULTILINE)


def page() -> str:
    blocks = [OPENING.rstrip()]
    for name in recourse_core._HOMES:
        thing = getattr(recourse_core, name)
        blocks += _class(name, thing) if inspect.isclass(thing) else _function(f"## `{name}`", thing)
    return "\n\n".join(blocks) + "\n"


def _sections(thing: Any) -> tuple[str, dict[str, str]]:
    """A docstring's opening, and each of its sections without the indent."""
    opening, *parts = SECTION.split(inspect.getdoc(thing) or "")
    bodies = [textwrap.dedent(body).strip() for body in parts[1::2]]
    return opening.strip(), dict(zip(parts[::2], bodies, strict=True))


def _entries(section: str) -> dict[str, str]:
    entries = re.findall(r"^(\w+): (.*(?:\n +.*)*)", section, re.MULTILINE)
    return {name: _one_line(text) for name, text in entries}


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _parameters(function: Any) -> dict[str, tuple[str, str]]:
    """Each parameter's type and default, as the source spells them."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    arguments = definition.args
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + [*arguments.defaults, *arguments.kw_defaults]
    return {
        each.arg: (f"`{ast.unparse(each.annotation)}`", "" if default is None else f"`{ast.unparse(default)}`")
        for each, default in zip([*arguments.args, *arguments.kwonlyargs], defaults, strict=True)
        if each.annotation is not None
    }


def _table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _function(title: str, function: Any) -> Iterator[str]:
    opening, sections = _sections(function)
    yield from (title, opening)
    parameters = _parameters(function)
    if rows := [
        [f"`{name}`", *parameters.get(name, ("", "")), text]
        for name, text in _entries(sections.get("Args", "")).items()
    ]:
        yield _table(["Parameter", "Type", "Default", "Meaning"], rows)
    if "Returns" in sections:
        yield f"**Returns:** {_one_line(sections['Returns'])}"
    for error, text in _entries(sections.get("Raises", "")).items():
        yield f"**Raises `{error}`:** {text}"


def _class(name: str, kind: type) -> Iterator[str]:
    opening, sections = _sections(kind)
    yield from (f"## `{name}`", opening)
    members = {key: each for key, each in vars(kind).items() if key[0] != "_" and f"{name}.{key}" not in FOR_FLOWS}
    attributes = _entries(sections.get("Attributes", "")) | {
        key: _one_line(each.__doc__ or "")
        for key, each in members.items()
        if isinstance(each, property | cached_property)
    }
    yield _table(["Attribute", "Meaning"], [[f"`{key}`", text] for key, text in attributes.items()])
    for key, each in members.items():
        if inspect.isfunction(each):
            yield from _function(f"### `{name}.{key}`", each)


if __name__ == "__main__":
    PAGE.write_text(page())
