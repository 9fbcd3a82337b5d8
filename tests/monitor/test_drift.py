"""A quick form of benchmarks/monitor.py, with real training and real advice."""

from benchmarks.monitor import DRIFT, SETTINGS, TARGET, simulate

QUICK = SETTINGS.model_copy(update={"refits": 19})


def test_the_adapted_promise_holds_under_drift_that_breaks_the_fixed_one():
    fixed, adapted = (history.figures() for history in simulate(100, DRIFT, 0, QUICK))
    assert fixed["lost"] > 3 * TARGET
    assert fixed["alarms per update"] > 0.1
    assert TARGET - 0.02 < adapted["lost"] < TARGET + 0.01
    assert adapted["without a promise"] < 0.3


def test_the_alarm_keeps_to_its_rate_without_drift():
    fixed, _ = simulate(30, 0, 0, QUICK)
    assert fixed.figures()["alarms per update"] <= 0.1
