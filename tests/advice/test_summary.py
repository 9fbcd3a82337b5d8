"""summary.json and report.html, against pandas on the advice table."""

import copy
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from recourse_core import prepare
from recourse_core.advice.report import advice_report, finding
from recourse_core.advice.tally import MAX_GROUPS, Tally
from recourse_core.report.words import markdown_text, percent

MARKUP = "<script>alert(1)</script>"
GROUPS = np.repeat(np.array(["a", "b", "pair", None, "stuck", MARKUP], object), [500, 500, 2, 30, 40, 80])


def model(people):
    bar = np.where(people["=zoné <i>"] == "far", 1e7, 50_000)
    return 1 / (1 + np.exp(np.minimum((bar - people["cost"] - 4_000 * (people["status"] == MARKUP)) / 5_000, 99)))


@pytest.fixture(scope="module")
def people():
    """Its columns are called like the advice's own."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "who": [f"<u>{number}" for number in range(len(GROUPS))],
            "cost": random.integers(100, 700, len(GROUPS)) * 100,
            "status": random.choice(["rent", MARKUP], len(GROUPS)),
            "=zoné <i>": np.where(GROUPS == "stuck", "far", "near"),
            "score": GROUPS,
        }
    )


def adviser_for(people, **changes):
    actions = {"cost": {"direction": "up", "step": 100, "max_change": 25_000}, "status": {"weight": 0.1}}
    keys = {"id": "who", "columns": list(people)[1:4], "actions": actions, "groups": ["score"], "tau": 0.1}
    return prepare(model, train=people, **keys | changes)


@pytest.fixture(scope="module")
def adviser(people):
    return adviser_for(people)


@pytest.fixture(scope="module")
def result(adviser, people):
    return adviser.advise(people)


def test_figures_agree_with_the_advice_table(adviser, result):
    summary = Tally.of(result).summary(adviser.about())
    labels = result.groups["score"].fillna("(missing)")
    assert summary["people_in_small_groups"] == {"score": 2}
    labels = labels.mask(labels == "pair")
    assert {label: each["applicants"] for label, each in summary["groups"]["score"].items()} == dict(
        labels.value_counts()
    )
    for label, rows in [(None, result.advice), *result.advice.groupby(labels)]:
        figures = summary if label is None else summary["groups"]["score"][label]
        refused = rows[rows["status"] != "approved"]
        costs = rows["cost"].dropna()
        if len(refused) < 30:
            assert (figures["refused"], figures["reasons"]) == (len(refused), {})
            assert {*figures["status"].values(), *figures["cost"].values()} == {None}
            continue
        assert {status: n for status, n in figures["status"].items() if n} == dict(rows["status"].value_counts())
        if len(costs):
            assert figures["cost"]["share_without_advice"] == pytest.approx(refused["cost"].isna().mean())
            assert figures["cost"]["mean"] == pytest.approx(costs.mean())
            assert figures["cost"]["p90"] == pytest.approx(np.quantile(costs, 0.9, method="inverted_cdf"), rel=0.005)
    advised = result.advice[result.advice["status"] == "advised"]
    assert summary["cost"]["added_by_promise"] == pytest.approx(
        advised["cost"].sum() / advised["cheapest_cost"].sum() - 1
    )
    moves = result.counterfactuals["cost"] - result.applicants["cost"]
    assert summary["columns"]["cost"]["people"] == (moves > 0).sum()
    assert summary["columns"]["cost"]["median_change"] == moves[moves > 0].quantile(0.5, interpolation="lower")


def test_a_group_without_advice_never_looks_cheapest(adviser, result):
    tally = Tally.of(result)
    stuck = tally.summary(adviser.about())["groups"]["score"]["stuck"]["cost"]
    assert (stuck["mean"], stuck["median"], stuck["share_without_advice"]) == (None, None, 1)
    page = advice_report(tally, adviser.about())
    assert "100% of refused people with score = stuck get no advice" in page
    assert "pair" not in page and "Left out: 2 people" in page


def test_the_bound_is_given_for_each_person_and_among_the_advised(adviser, result):
    advice = result.advice.assign(invalidation_bound=0.05)
    counts = advice["status"].value_counts()
    changed = copy.copy(result)
    changed.advice = advice
    found = Tally.of(changed).summary(adviser.about())["invalidation"]
    assert counts["fragile"] > 20
    assert found["bound_per_person"] == 0.05
    assert found["bound_among_advised"] == pytest.approx(0.05 * (1 + counts["fragile"] / counts["advised"]))


def test_shards_add_up_to_the_whole_in_any_order(adviser, people, result):
    tallies = [Tally.of(adviser.advise(people[start : start + 301])) for start in range(0, len(people), 301)]
    added = sum((Tally.from_json(tally.to_json()) for tally in reversed(tallies)), Tally())
    assert added == Tally.of(result)


def test_a_group_for_each_person_takes_bounded_room(people):
    adviser = adviser_for(people, groups=["who"], tau=None, invalidation=None)
    halves = [Tally.of(adviser.advise(half)) for half in (people[::2], people[1::2])]
    groups = (halves[0] + halves[1]).summary(adviser.about())["groups"]["who"]
    assert len((halves[0] + halves[1]).groups["who"]) == MAX_GROUPS + 1
    assert groups["(all others)"]["applicants"] == len(people) - MAX_GROUPS


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        ("cost < 0", "There were no applicants to advise."),
        ("cost > 60000 and score == 'a'", "The model accepts all"),
        ("score == 'stuck'", "Of the 40 people that the model refuses, none got advice."),
    ],
)
def test_runs_with_nothing_to_say_still_say_it(adviser, people, rows, sentence):
    tally = Tally.of(adviser.advise(people.query(rows)))
    summary = tally.summary(adviser.about())
    assert finding(json.loads(json.dumps(summary, allow_nan=False))).startswith(sentence)
    assert sentence in advice_report(tally, adviser.about())


def test_codes_are_switched_and_never_raised():
    rows = pd.DataFrame({"postcode": [10115, 20095]})
    keys = {"actions": {"postcode": {"values": [20095]}}, "invalidation": None}
    adviser = prepare(lambda people: 0.1 + 0.8 * (people["postcode"] == 20095), train=rows, **keys)
    page = advice_report(Tally.of(adviser.advise(rows)), adviser.about())
    assert "Change postcode from 10115 to 20095" in page
    assert ">to 20095<" in page


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.attributes = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, text):
        self.text += text


def test_the_page_is_offline_keeps_users_text_as_text_and_is_plain_about_drift(adviser, result):
    page = Page(advice_report(Tally.of(result), adviser.about()))
    assert not page.tags & {"script", "link"}
    assert not page.attributes & {"src", "href"}
    for text in (MARKUP, f"Change status from rent to {MARKUP}", "=zoné <i>", "who <u>", "Drift is not covered."):
        assert text in page.text


def test_markdown_shows_text_as_it_is():
    from markdown_it import MarkdownIt

    text = "=a|b [x](http://y) **c** `d` <b>e</b> &amp; ![f](g) _h_ \\ # ~~i~~"
    page = Page(MarkdownIt().enable("table").render(f"| x |\n|---|\n| {markdown_text(text)} |"))
    assert text in page.text
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}


def test_shares_are_never_rounded_to_nobody_or_everybody():
    shares = [0, 1e-5, 0.0496, 0.0523, 0.5, 0.996, 0.99999, 1, None]
    assert list(map(percent, shares)) == ["0%", "<0.1%", "5%", "5.2%", "50%", "99.6%", ">99.9%", "100%", "–"]
