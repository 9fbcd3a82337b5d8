"""The names of the columns that a job's model reads. They are no applicant's data, so an error may show them."""

from contextlib import suppress

from recourse_core.advice.job_tables import job_names, read_job_tables
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.models.adapter import adapt
from recourse_core.models.files import load_code, load_model


def known_columns(place: str, job: Job | None) -> set[str]:
    """Those that the model at `place` names, and those of the job's `train`, as far as either can be loaded."""
    names: set[str] = set()
    model = place
    with suppress(InputError):
        if job and job.refit:
            load_code(job.refit)  # a pickled model may need classes from that module
        if place not in BUILT_IN_MODELS:
            model = load_model(place)
            names.update(map(str, adapt(model).columns or ()))
    if job:
        with suppress(InputError):
            header = set(map(str, read_job_tables(job.model_copy(update={"recent": None}), model)[0].columns))
            # A first row with none of the job's names may be a person, in a file without a header.
            if header.intersection(job_names(job)):
                names |= header
    return names
