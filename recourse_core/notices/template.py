"""The notice's template, which is the user's to replace and so runs in Jinja's sandbox."""

from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any

import fsspec
import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from recourse_core.errors import InputError

Render = Callable[[Mapping[str, Any]], str]


def template_text(place: str | None) -> str:
    """The template at `place`, or the built-in one."""
    if place is None:
        return (files("recourse_core.notices") / "templates" / "notice.txt").read_text("utf-8")
    try:
        with fsspec.open(place, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"notices.template: cannot read {place} as UTF-8 text: {error}") from error


def renderer(text: str) -> Render:
    # With no loader, a template cannot read files. It gives plain text, which is escaped where it goes into a page.
    environment = ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, autoescape=False
    )
    try:
        template = environment.from_string(text)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"notices.template: line {error.lineno}: {error.message}") from error

    def render(variables: Mapping[str, Any]) -> str:
        try:
            return template.render(variables).strip()
        except jinja2.TemplateError as error:
            raise InputError(f"notices.template: {error}") from error
        except (TypeError, ValueError, ArithmeticError) as error:
            # The message could quote an applicant's value.
            raise InputError(f"notices.template: an expression in it raised {type(error).__name__}") from error

    return render
