"""The built-in data sets, and the papers' data sets from a folder that the user fills."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recourse_core.data.tables import read_table
from recourse_core.errors import InputError
from recourse_core.job.actions import Level
from recourse_core.job.files import suggestion

_UCI = "the UCI Machine Learning Repository"
_CRIME = f"Communities and Crime (Redmond 2009), from {_UCI}"
_PRISONERS = (
    "Predicting Recidivism in North Carolina, 1978 and 1980 (Schmidt and Witte 1988). Ask ICPSR for study 8987, and "
    "save each year as CSV under the code book's column names"
)
SOURCES = {
    "communities.data": _CRIME,
    "communities.names": _CRIME,
    "communities_unnormalised.csv": (
        "the raw counts of Communities and Crime (Redmond 2009). Take data/communities_and_crime_new_version.csv "
        "from github.com/dylan-slack/Fooling-LIME-SHAP"
    ),
    "SouthGermanCredit.asc": f"South German Credit (Groemping 2019), from {_UCI}",
    "student-por.csv": f"Student Performance (Cortez and Silva 2008), from {_UCI}",
    "xAPI-Edu-Data.csv": "Students' Academic Performance (Amrieh, Hamtini and Aljarah 2016), from Kaggle",
    "nc_recidivism_1978.csv": _PRISONERS,
    "nc_recidivism_1980.csv": _PRISONERS,
    "sba_case.csv": (
        "SBAcase.csv, a supplement to 'Should This Loan be Approved or Denied?' (Li, Mickel and Taylor 2018, "
        "Journal of Statistics Education)"
    ),
}


class MissingDataset(InputError):
    """A data set that is not at hand. The message says how to get it."""


@dataclass(frozen=True)
class Dataset:
    """Labelled rows, without the columns that leak the label."""

    rows: pd.DataFrame
    target: str
    favourable: Level
    shifted: pd.DataFrame | None = None
    """Rows from after the shift, with the same columns."""
    accumulates: bool = False
    """Whether the model after the shift learns from `rows` as well as `shifted`."""
    protected: pd.Series | None = None
    """Which of `rows` belong to the protected group."""
    train_size: int | None = None
    """Where the publisher's test rows start."""
    time: str | None = None
    """The column that dates each row."""
    unused: tuple[str, ...] = ()
    """Columns that a model should leave out."""

    @property
    def columns(self) -> list[str]:
        """The columns for a model."""
        return [name for name in self.rows if name not in (self.target, self.time, *self.unused)]


Finder = Callable[[str], Path]


def load_dataset(name: str, folder: str | Path | None = None) -> Dataset:
    """A data set, with its target and its favourable outcome.

    Args:
        name: One of `DATASETS`. `adult` and `german` are built in.
        folder: Where the others' files are. Default: $RECOURSE_DATA.
    """
    if name not in DATASETS:
        raise InputError(f"unknown data set {name!r}{suggestion(name, DATASETS)}; choose from {', '.join(DATASETS)}")
    folder = folder or os.environ.get("RECOURSE_DATA")

    def find(file: str) -> Path:
        if folder and (path := Path(folder) / file).is_file():
            return path
        where = f"in {folder}" if folder else "in a folder, and name that with --data or $RECOURSE_DATA"
        raise MissingDataset(f"the data set {name!r} needs {SOURCES[file]}. Save it as {file} {where}.")

    return DATASETS[name](find)


def _adult(_: Finder) -> Dataset:
    rows = read_table("builtin:adult")
    women = rows["sex"] == "Female"
    return Dataset(rows, "income", ">50K", protected=women, train_size=32_561, unused=("fnlwgt", "education_num"))


def _german(_: Finder) -> Dataset:
    rows = read_table("builtin:german")
    return Dataset(rows, "credit", "good", protected=rows["sex"] == "female", unused=("sex",))


def _german_corrected(find: Finder) -> Dataset:
    """The paper's four columns, before and after the correction, with personal status aligned code for code."""
    names = {"laufzeit": "duration", "hoehe": "amount", "alter": "age", "famges": "personal_status", "kredit": "credit"}
    later = pd.read_csv(find("SouthGermanCredit.asc"), sep=" ")[list(names)].rename(columns=names)
    statuses = ("male, divorced or separated", "female, not single", "male, single", "male, married or widowed")
    later["personal_status"] = later["personal_status"].map(dict(enumerate(statuses, 1)))
    later["credit"] = later["credit"].map({1: "good", 0: "bad"})
    return Dataset(read_table("builtin:german")[list(later)], "credit", "good", shifted=later)


def _communities(find: Finder) -> Dataset:
    rows = pd.read_csv(find("communities_unnormalised.csv"), na_values="?", index_col=0)
    names = [header.split()[0] for header in rows]
    # The header is the normalised file's, which lacks two columns, so its later names are out of step.
    names.insert(names.index("OwnOccHiQuart") + 1, "OwnOccQrange")
    names.insert(names.index("RentHighQ") + 1, "RentQrange")
    return _crime(rows.set_axis([*names[:-3], names[-1]], axis=1))


def _communities_normalised(find: Finder) -> Dataset:
    lines = find("communities.names").read_text().splitlines()
    names = [line.split()[1] for line in lines if line.startswith("@attribute")]
    return _crime(pd.read_csv(find("communities.data"), names=names, na_values="?"))


def _crime(rows: pd.DataFrame) -> Dataset:
    rows = rows.dropna(subset="ViolentCrimesPerPop").reset_index(drop=True)
    crime = rows.pop("ViolentCrimesPerPop")
    rows = rows.drop(columns=["state", "county", "community", "communityname", "fold"]).dropna(axis=1).copy()
    rows["crime"] = (crime <= crime.median()).map({True: "low", False: "high"})
    return Dataset(rows, "crime", "low", protected=rows["racepctblack"] > rows["racepctblack"].median())


def _split(rows: pd.DataFrame, column: str, before: object, after: object) -> list[pd.DataFrame]:
    return [rows[rows[column] == side].drop(columns=column).reset_index(drop=True) for side in (before, after)]


def _students(find: Finder) -> Dataset:
    rows = pd.read_csv(find("student-por.csv"), sep=";")
    rows["result"] = (rows["G3"] >= 10).map({True: "pass", False: "fail"})
    before, after = _split(rows.drop(columns=["G1", "G2", "G3"]), "school", "GP", "MS")
    return Dataset(before, "result", "pass", shifted=after)


def _students_xapi(find: Finder) -> Dataset:
    rows = pd.read_csv(find("xAPI-Edu-Data.csv"))
    rows["result"] = (rows["Class"] != "L").map({True: "pass", False: "fail"})
    before, after = _split(rows.drop(columns=["Class", "PlaceofBirth"]), "NationalITy", "Jordan", "KW")
    return Dataset(before, "result", "pass", shifted=after)


def _north_carolina(find: Finder) -> Dataset:
    def year(number: int) -> pd.DataFrame:
        rows = pd.read_csv(find(f"nc_recidivism_{number}.csv"), na_values={"PRIORS": [-9], "SCHOOL": [0]})
        # FOLLOW, the months of follow-up, tells the two years apart and is nothing about the person.
        return rows.drop(columns=["TIME", "FILE", "FOLLOW"]).dropna().astype("int64").reset_index(drop=True)

    return Dataset(year(1978), "RECID", 0, shifted=year(1980))


def _sba(find: Finder) -> Dataset:
    columns = ["ApprovalFY", "Term", "NoEmp", "CreateJob", "RetainedJob", "UrbanRural", "RevLineCr"]
    columns += ["DisbursementGross", "GrAppv", "SBA_Appv", "New", "RealEstate", "Portion", "Recession", "Default"]
    rows = pd.read_csv(find("sba_case.csv"))[columns]
    rows["RevLineCr"] = (rows["RevLineCr"] == "Y").astype("int64")
    before, after = _split(rows.assign(late=rows["ApprovalFY"] >= 2006), "late", False, True)
    return Dataset(before, "Default", 0, shifted=after, accumulates=True, time="ApprovalFY")


DATASETS: dict[str, Callable[[Finder], Dataset]] = {
    "adult": _adult,
    "german": _german,
    "german-corrected": _german_corrected,
    "communities": _communities,
    "communities-normalised": _communities_normalised,
    "students": _students,
    "students-xapi": _students_xapi,
    "north-carolina": _north_carolina,
    "sba": _sba,
}
