"""The promise: advice that is safe enough for the next model to refuse little of it.

Once for a job, before anyone is advised:

    sources.py      which kinds of next model the job covers, and the refits and replays that each takes
    splits.py       the rows of each refit (history.py, for a table's own past)
    refits.py       fitting them
    scales.py       how widely they vary, and whether they are today's recipe
    replay.py       advising from one part of the table, and judging that advice by a model fitted on another
    calibration.py  the least safety at which the replays kept the target
    promise.py      all of that, kept for later

Then for each refused person:

    safety.py       the safety of a point: the next model's expected margin, over the error of that forecast
    frontier.py     candidates by rising cost and safety, from tabulated.py or rising.py
    bounds.py       which of them are safe enough
    pirr.py         the cheapest of those, or else fragile advice (fragile.py)
"""
