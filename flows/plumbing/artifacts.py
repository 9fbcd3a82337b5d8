"""What the Prefect UI shows of a run. Only aggregates belong here."""

import html
import re
from collections.abc import Iterable, Sequence

from prefect.artifacts import create_image_artifact, create_markdown_artifact

from recourse_core.report.words import markdown_text
from recourse_core.runs import Folder
from recourse_core.runs.finished import REPORT, SUMMARY
from recourse_flows.flows.plumbing.states import unless_server_is_down

_MOST_PLOTS = 8


def publish_table(key: str, title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """`key` is lower-case words with dashes. The UI keeps each key's history across runs."""
    lines = [f"| {' | '.join(markdown_text(str(cell)) for cell in row)} |" for row in (columns, *rows)]
    lines.insert(1, "|" + "---|" * len(columns))
    with unless_server_is_down():
        create_markdown_artifact("\n".join(lines), key, markdown_text(title))


def publish_picture(key: str, title: str, data_url: str) -> None:
    with unless_server_is_down():
        create_image_artifact(data_url, key, markdown_text(title))


def publish_run(flow: str, folder: Folder) -> None:
    """The report's finding and plots, and the numbers at the top level of the summary."""
    page = folder.read_bytes(REPORT).decode() if folder.exists(REPORT) else ""
    # The page escapes all text, so these tags are its own.
    finding = html.unescape("".join(re.findall("<h1[^>]*>(.*?)</h1>", page, re.DOTALL)))
    numbers = [(name, value) for name, value in folder.read_json(SUMMARY).items() if isinstance(value, int | float)]
    rows = [(name.replace("_", " "), f"{value:,.4g}" if isinstance(value, float) else value) for name, value in numbers]
    publish_table(f"{flow}-summary", finding, ["figure", "value"], [*rows, ("folder", folder)])
    for number, (source, caption) in enumerate(re.findall('<img src="(data:.*?)" alt="(.*?)"', page)[:_MOST_PLOTS], 1):
        publish_picture(f"{flow}-plot-{number}", html.unescape(caption), html.unescape(source))
