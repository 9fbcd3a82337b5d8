"""The job file's models. Light to import."""

from recourse_core.job.actions import Action, Comparison, Link, Rules
from recourse_core.job.csv import Csv
from recourse_core.job.files import load_job, validated
from recourse_core.job.retraining import Retraining
from recourse_core.job.settings import Accept, Job, MethodChoice, Settings, Training

__all__ = [
    "Accept",
    "Action",
    "Comparison",
    "Csv",
    "Job",
    "Link",
    "MethodChoice",
    "Retraining",
    "Rules",
    "Settings",
    "Training",
    "load_job",
    "validated",
]
