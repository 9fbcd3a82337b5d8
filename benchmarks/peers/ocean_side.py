"""OCEAN's side. Runs in its own environment: reads a case, and writes each person's point, status and seconds."""

import pickle
import sys
import time
import warnings
from pathlib import Path

from ocean import ConstraintProgrammingExplainer
from ocean.feature import parse_features


def main(path: str) -> None:
    warnings.simplefilter("ignore")
    model, train, people, time_limit = pickle.loads(Path(path).read_bytes())
    explainer = ConstraintProgrammingExplainer(model, mapper=parse_features(train, scale=False)[1])
    answers = []
    for person in people.to_numpy():
        start = time.process_time()
        found = explainer.explain(person, y=1, norm=1, max_time=time_limit, num_workers=1)
        seconds = time.process_time() - start
        point = person if found is None else found.to_numpy()
        answers.append((point.tolist(), explainer.get_solving_status() == "OPTIMAL", seconds))
    Path(path).write_bytes(pickle.dumps(answers))


if __name__ == "__main__":
    main(sys.argv[1])
