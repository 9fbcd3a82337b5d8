"""What Prefect shows of a finished run. It all comes from the run's summary, which holds only aggregates."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from prefect import get_run_logger
from prefect.artifacts import create_image_artifact, create_markdown_artifact

from recourse_core.report.page import Plot, Stat, TextTable
from recourse_core.report.words import markdown_text, printable
from recourse_core.runs import Folder
from recourse_core.runs.finished import REPORT
from recourse_flows.flows.plumbing.states import unless_server_is_down

# Each is tens of kilobytes in the server's database, for every run. The report has them all.
_MOST_PICTURES = 8


class Report(Protocol):
    """A job's `report` module."""

    def finding(self, summary: Any, /) -> str: ...
    def headline(self, summary: Any, /) -> Sequence[Stat]: ...
    def tables(self, summary: Any, /) -> Sequence[TextTable]: ...
    def pictures(self, summary: Any, /) -> Sequence[Plot]: ...


def publish(kind: str, report: Report, summary: dict[str, Any], folder: Folder) -> None:
    """Logs the finding, and makes the artifacts. The UI keeps the history of each artifact's key across runs."""
    finding = report.finding(summary)
    figures = [(stat.label, stat.value, stat.detail) for stat in report.headline(summary)]
    where = f"{folder}/{REPORT}" if folder.exists(REPORT) else str(folder)
    log = get_run_logger()
    for line in (finding, *(f"{label}: {value}{detail and f' ({detail})'}" for label, value, detail in figures)):
        log.info("%s", printable(line))
    log.info("Report: %s", where)

    with unless_server_is_down():
        # The UI strips file:// links, so the report's place is given as text to copy.
        paragraphs = [f"**{markdown_text(finding)}**", _table(["Figure", "Value", ""], figures) if figures else ""]
        paragraphs.append(f"The full report is {markdown_text(where)}")
        create_markdown_artifact("\n\n".join(paragraphs), f"{kind}-report", markdown_text(finding))
        for table in report.tables(summary):
            create_markdown_artifact(_table(table.columns, table.rows), table.key, markdown_text(table.title))
        for number, picture in enumerate(report.pictures(summary)[:_MOST_PICTURES], 1):
            create_image_artifact(picture.source, f"{kind}-picture-{number}", markdown_text(picture.caption))


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in (columns, *rows)]
    lines.insert(1, "|" + "---|" * len(columns))
    return "\n".join(lines)
