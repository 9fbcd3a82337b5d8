"""Writes docs/job-file.md from the job's model: python scripts/job_reference.py"""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from recourse_core.job import Accept, Action, Comparison, Csv, Job, Link, MethodChoice, Retraining, Rules, Training
from recourse_core.job.wording import ColumnWording, Notices, Reason

PAGE = Path(__file__).parent.parent / "docs/job-file.md"
OPENING = """\
# The job file

<!-- Written by scripts/job_reference.py from the job's model. -->

A job file tells the commands where your data and your model are, and what applicants can change. This page lists every
key. `recourse init TABLE --target COLUMN` drafts a file, and [the lender's job](../examples/lender/job.yaml) is a full
example. A small one looks like this:

```yaml
train: history.csv       # the labelled rows that the model was trained on
target: outcome
favourable: repaid
model: model.joblib
applicants: today.csv    # the people to advise
actions:                 # what they can change
  debt: {direction: down}
  savings: {direction: up, max_change: 8000}
```

Paths are relative to the job file, and an unknown key is an error. `yes` and `no` are read as text, so write `true` and
`false` for booleans. The Prefect UI shows the same keys as a form.
"""
# The top-level keys by subject: each heading, a sentence that leads to the pages on it, and the keys.
TOPICS = {
    "Data and model": (
        "See [tables](tables.md), [models](models.md) and [model files](model-files.md).",
        "train applicants model target favourable id columns categories codes csv training device",
    ),
    "Who is accepted": ("See [who is accepted](acceptance.md).", "threshold accept policy"),
    "What advice may change": (
        "See [actions](actions.md), [plausible advice](plausibility.md) and [the search](search.md).",
        "actions rules cost comparisons alternatives plausible method seed",
    ),
    "The promise": (
        "These keys say which later models the advice must survive. See [the promise](promise.md).",
        "invalidation retraining sample_weight refit refits recent time slices versions tau bound margin",
    ),
    "Reports and letters": (
        "See [the report](report.md) and [notices](notices.md).",
        "groups reasons reasons_against notices",
    ),
}
NESTED: dict[str, type[BaseModel]] = {
    "`accept`": Accept,
    "each column of `actions`": Action,
    "`rules`": Rules,
    "each entry of `rules.linked`": Link,
    "each entry of `comparisons`": Comparison,
    "`method`": MethodChoice,
    "`retraining`": Retraining,
    "`training`": Training,
    "each entry of `reasons`": Reason,
    "`notices`": Notices,
    "each column of `notices.columns`": ColumnWording,
    "`csv`": Csv,
}


def page() -> str:
    blocks = [OPENING.rstrip()]
    for title, (sentence, keys) in TOPICS.items():
        blocks += [f"## {title}", sentence, _table(Job, keys.split())]
    for place, model in NESTED.items():
        blocks += [f"## Keys under {place}", _table(model, model.model_fields)]
    return "\n\n".join(blocks) + "\n"


def _table(model: type[BaseModel], keys: Iterable[str]) -> str:
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    properties = model.model_json_schema()["properties"]
    for key in keys:
        field = model.model_fields[key]
        meaning = " ".join((field.description or "").split())
        if choices := properties[key].get("enum"):
            meaning += f" The choices are {', '.join(f'`{choice}`' for choice in choices)}."
        lines.append(f"| `{key}` | {_default(field)} | {meaning} |")
    return "\n".join(lines)


def _default(field: FieldInfo) -> str:
    """Empty where the default is nothing, or a group of keys with a table of its own."""
    if field.is_required():
        return "required"
    if isinstance(field.default, str):
        return f"`{field.default}`"
    if isinstance(field.default, int | float | list) and field.default != []:
        return f"`{json.dumps(field.default)}`"
    return ""


if __name__ == "__main__":
    PAGE.write_text(page())
