"""Where a call's time goes, by looking at its stack a few hundred times a second."""

import signal
import time
import traceback
from collections import Counter
from collections.abc import Callable
from types import FrameType

# A moment belongs to the first stage that has one of its places anywhere on the stack.
STAGES = {
    "refits": ("models/training.py", "promise/refits.py", "papers/manipulation/training.py"),
    "report": ("recourse_core/report/",),
    "reasons": ("advice/reasons.py", "advice/shortfalls.py"),
    "search": (":propose", ":secure", "recourse_core/audit/"),
    "last step": ("search/last_step.py", ":screen", ":scores"),
    "writing": ("advice/result_tables.py", "runs/folder.py", "runs/receipts.py"),
    "reading": ("recourse_core/data/", "advice/applicants.py", "advice/plan.py", "runs/hashes.py"),
    "other": ("",),
}


def seconds_by_stage(call: Callable[[], object]) -> Counter[str]:
    seconds: Counter[str] = Counter()
    last = time.perf_counter()

    def look(_: int, frame: FrameType | None) -> None:
        nonlocal last
        stack = " ".join(f"{each.f_code.co_filename}:{each.f_code.co_name}" for each, _ in traceback.walk_stack(frame))
        stage = next(stage for stage, places in STAGES.items() if any(place in stack for place in places))
        # A signal waits for compiled code to return, so each look stands for all the time since the last.
        seconds[stage] += (now := time.perf_counter()) - last
        last = now

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.004, 0.004)
    try:
        call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds
