"""The figures that the paper on robust recourse under model shifts prints, as (mean, standard deviation)."""

Figure = tuple[float, float]
_JUSTICE = "Criminal justice"
_STUDENTS = "Student performance"
_GERMAN = "German credit"

# Table 4, by data set and model.
ACCURACY: dict[tuple[str, str], Figure] = {
    (_JUSTICE, "LR"): (1.00, 0.00),
    (_JUSTICE, "NN"): (1.00, 0.00),
    (_STUDENTS, "LR"): (0.92, 0.01),
    (_STUDENTS, "NN"): (0.95, 0.01),
    (_GERMAN, "LR"): (0.70, 0.01),
    (_GERMAN, "NN"): (0.75, 0.02),
}

# By method, data set and model: Table 5, Table 6, and Table 7's two bounds and its rate, which has no deviation.
BASE: dict[tuple[str, str, str], tuple[Figure, Figure, Figure, Figure, float]] = {
    ("CF", _JUSTICE, "LR"): ((0.69, 0.09), (0.74, 0.11), (0.85, 0.04), (0.79, 0.05), 0.73),
    ("CF", _JUSTICE, "NN"): ((0.48, 0.09), (0.50, 0.13), (0.67, 0.06), (0.58, 0.10), 0.51),
    ("CF", _STUDENTS, "LR"): ((0.71, 0.09), (0.82, 0.10), (0.91, 0.08), (0.88, 0.09), 0.82),
    ("CF", _STUDENTS, "NN"): ((0.52, 0.09), (0.70, 0.14), (0.83, 0.08), (0.78, 0.11), 0.69),
    ("CF", _GERMAN, "LR"): ((0.46, 0.27), (0.44, 0.33), (0.64, 0.06), (0.59, 0.06), 0.43),
    ("CF", _GERMAN, "NN"): ((0.53, 0.06), (0.49, 0.12), (0.66, 0.06), (0.64, 0.07), 0.50),
    ("AR", _JUSTICE, "LR"): ((0.84, 0.06), (0.91, 0.05), (0.93, 0.04), (0.92, 0.04), 0.90),
    ("AR", _JUSTICE, "NN"): ((0.35, 0.17), (0.65, 0.17), (0.77, 0.03), (0.69, 0.04), 0.65),
    ("AR", _STUDENTS, "LR"): ((0.57, 0.14), (0.76, 0.11), (0.85, 0.08), (0.81, 0.09), 0.76),
    ("AR", _STUDENTS, "NN"): ((0.17, 0.10), (0.18, 0.11), (0.28, 0.04), (0.22, 0.04), 0.19),
    ("AR", _GERMAN, "LR"): ((0.47, 0.21), (0.46, 0.27), (0.64, 0.08), (0.56, 0.11), 0.50),
    ("AR", _GERMAN, "NN"): ((0.69, 0.06), (0.44, 0.15), (0.59, 0.04), (0.54, 0.05), 0.42),
    ("MINT", _GERMAN, "LR"): ((0.07, 0.07), (0.05, 0.08), (0.25, 0.07), (0.16, 0.08), 0.06),
    ("MINT", _GERMAN, "NN"): ((0.37, 0.11), (0.36, 0.15), (0.51, 0.08), (0.45, 0.09), 0.37),
}

# Table 8, by data set and method: the rate after the shift, and the cost. The rate before it is 0 throughout.
ROBUST: dict[tuple[str, str], tuple[Figure, Figure]] = {
    (_JUSTICE, "ROAR"): ((0.02, 0.01), (0.44, 0.12)),
    (_JUSTICE, "ARAR"): ((0.02, 0.02), (0.36, 0.10)),
    (_JUSTICE, "PROBE"): ((0.02, 0.01), (0.25, 0.09)),
    (_JUSTICE, "DiRRAc"): ((0.01, 0.02), (0.28, 0.12)),
    (_JUSTICE, "PiRR(0.10)"): ((0.07, 0.02), (0.16, 0.06)),
    (_JUSTICE, "PiRR(0.05)"): ((0.03, 0.01), (0.25, 0.08)),
    (_STUDENTS, "ROAR"): ((0.09, 0.07), (1.20, 0.10)),
    (_STUDENTS, "ARAR"): ((0.06, 0.07), (0.92, 0.09)),
    (_STUDENTS, "PROBE"): ((0.04, 0.07), (0.74, 0.10)),
    (_STUDENTS, "DiRRAc"): ((0.04, 0.06), (0.81, 0.08)),
    (_STUDENTS, "PiRR(0.10)"): ((0.07, 0.02), (0.85, 0.08)),
    (_STUDENTS, "PiRR(0.05)"): ((0.03, 0.02), (0.72, 0.10)),
    (_GERMAN, "ROAR"): ((0.00, 0.00), (0.36, 0.08)),
    (_GERMAN, "ARAR"): ((0.02, 0.02), (0.27, 0.06)),
    (_GERMAN, "PROBE"): ((0.02, 0.01), (0.27, 0.07)),
    (_GERMAN, "DiRRAc"): ((0.01, 0.02), (0.32, 0.08)),
    (_GERMAN, "PiRR(0.10)"): ((0.07, 0.02), (0.21, 0.06)),
    (_GERMAN, "PiRR(0.05)"): ((0.02, 0.02), (0.26, 0.07)),
}
