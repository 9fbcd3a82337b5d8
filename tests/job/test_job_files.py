"""Job files as people save them, and their limits."""

import pytest

from recourse_core import InputError
from recourse_core.job import load_job

JOB = "train: t.csv\ntarget: outcome\nreasons:\n  debt: Dette élevée\n"
ALIASES = "".join(f"    a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]\n" for n in range(10))


def loaded(tmp_path, text, encoding="utf-8"):
    (tmp_path / "job.yaml").write_bytes(text.encode(encoding))
    return load_job(tmp_path / "job.yaml")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (JOB, "utf-8-sig"),
        (JOB.replace("\n", "\r\n"), "utf-16"),
        (JOB.replace("\n", "\r"), "utf-8"),
        (f"```yaml\n{JOB}```\n", "utf-8"),
        (JOB.replace(": ", ":\u00a0").replace("  ", "\u00a0\u00a0"), "utf-8"),
    ],
    ids=["a byte order mark", "UTF-16", "carriage returns", "a code fence", "no-break spaces"],
)
def test_reads_like_the_clean_file(tmp_path, text, encoding):
    assert loaded(tmp_path, text, encoding) == loaded(tmp_path, JOB)


@pytest.mark.parametrize("level", ["2024-13-45", "2024-01-31", "1:30", "010"])
def test_a_level_stays_as_written(tmp_path, level):
    assert loaded(tmp_path, f"{JOB}favourable: {level}").favourable == level


REFUSED = {
    "nest at most 30 deep": "groups: " + "[" * 5000,
    "at most 1,000,000 values": f"method:\n  options:\n{ALIASES}",
    "something that holds it": "groups: &a [*a]",
    "not valid YAML": "seed: " + "9" * 5000,
    "no encoding": "csv: {encoding: ansi-west}",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refuses_with_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, JOB + REFUSED[cause])


def test_a_job_file_in_another_encoding(tmp_path):
    with pytest.raises(InputError, match=r"line 4 .* save the file as UTF-8"):
        loaded(tmp_path, JOB, "cp1252")
