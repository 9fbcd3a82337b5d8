"""Gaps between groups are reported when they are real, and seldom otherwise."""

import pytest

from benchmarks.audit_gaps import false_gaps, power
from recourse_core.report.gaps import Group, Grouping, compare_groups, gap_sentence


def group(name, scored=1_000, refused=300, without=0, costs=None):
    advised = refused - without
    return Group(name, scored, refused, {"advised": advised, "impossible": without}, costs or [(1.0, advised)])


def compared(*groups):
    return compare_groups([Grouping(("sex",), {each.name: each for each in groups})], has_promise=False)


def test_a_fair_model_with_many_groups_seldom_shows_a_gap():
    assert false_gaps((6, 3), 0.7, cases=200) <= 0.05


def test_an_approval_ratio_of_four_fifths_is_found_with_500_people_a_group():
    assert power((5, 2), 0.7, cases=100) >= 0.9


def test_the_largest_gap_of_any_kind_comes_first():
    gaps = compared(group("women", refused=400, without=272), group("men", without=72)).gaps
    assert [gap["measure"] for gap in gaps] == ["without_advice", "approval"]
    assert gap_sentence(gaps[0]) == "68% of refused people with women get no advice, against 24% with men."
    assert gaps[1]["ratio"]["value"] == pytest.approx(0.6 / 0.7)


def test_one_costly_person_makes_no_gap_in_effort_and_a_costlier_group_does():
    assert not compared(group("women", costs=[(1.0, 299), (900.0, 1)]), group("men")).gaps
    (gap,) = compared(group("women", costs=[(1.0, 50), (2.0, 250)]), group("men")).gaps
    assert gap_sentence(gap) == "People with women are typically asked for 2.00× the effort of those with men."


def test_a_median_that_tips_between_two_steps_is_no_gap():
    assert not compared(
        group("women", costs=[(1.0, 145), (2.0, 155)]), group("men", costs=[(1.0, 155), (2.0, 145)])
    ).gaps


def test_groups_under_the_floor_have_no_figures_and_no_gaps():
    found = compared(group("few", 29, 29, 29), group("few refused", 100, 29, 29), group("many"))
    assert found.figures[0].keys() == {"few refused", "many"}
    assert "without_advice" not in found.figures[0]["few refused"]
    assert not found.gaps
