"""Writes docs/job-file.md from the job's model: python scripts/job_reference.py"""

import json
from pathlib import Path

from pydantic import BaseModel

from recourse_core.job import Accept, Action, Comparison, Csv, Job, Link, MethodChoice, Retraining, Rules, Training
from recourse_core.job.wording import ColumnWording, Notices, Reason

PAGE = Path(__file__).parent.parent / "docs/job-file.md"
OPENING = """\
# The job file

<!-- Written by scripts/job_reference.py from the job's model. -->

A job is a YAML file, and also the form that the Prefect UI shows. `recourse init TABLE --target COLUMN` drafts one, and
[the lender's example](../examples/lender/job.yaml) is a full one. Unknown keys are errors. Paths are relative to the
file. `yes` and `no` are words, not booleans. [Actions](actions.md), [models](models.md) and
[the promise](promise.md) explain the keys.
"""
SECTIONS: dict[str, type[BaseModel]] = {
    "Top level": Job,
    "`accept`": Accept,
    "Each column under `actions`": Action,
    "`rules`": Rules,
    "Each entry of `rules.linked`": Link,
    "Each entry of `comparisons`": Comparison,
    "`method`": MethodChoice,
    "`retraining`": Retraining,
    "`training`": Training,
    "Each entry of `reasons`": Reason,
    "`notices`": Notices,
    "Each column under `notices.columns`": ColumnWording,
    "`csv`": Csv,
}


def page() -> str:
    lines = [OPENING]
    for title, model in SECTIONS.items():
        lines += [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        choices = model.model_json_schema()["properties"]
        for name, field in sorted(model.model_fields.items(), key=lambda pair: not pair[1].is_required()):
            is_plain = isinstance(field.default, str | int | float) or (
                isinstance(field.default, list) and field.default
            )
            default = (
                "required"
                if field.is_required()
                else f"`{json.dumps(field.default).strip(chr(34))}`"
                if is_plain
                else ""
            )
            meaning = " ".join((field.description or "").split())
            if "enum" in choices[name]:
                meaning += f" One of {', '.join(f'`{choice}`' for choice in choices[name]['enum'])}."
            lines.append(f"| `{name}` | {default} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
