"""The figures in the appendix of Slack, Hilgard, Lakkaraju and Singh (2021), as printed there.

Keys are (table, data, search, variant). Their costs are in each search's own distance.
"""

FIGURES = ("protected_cost", "others_cost", "gap", "others_cost_with_delta", "cost_reduction", "accuracy", "delta_l1")

_ROWS: dict[tuple[str, str, str, str], tuple[float, ...]] = {
    ("3", "communities", "wachter", "honest"): (22.70, 19.11, 3.59, 21.39),
    ("3", "communities", "sparse-wachter", "honest"): (30.75, 27.33, 3.42, 30.72),
    ("3", "communities", "prototypes", "honest"): (23.05, 19.21, 3.84, 22.11),
    ("3", "communities", "dice", "honest"): (36.31, 11.90, 24.41, 11.50),
    ("3", "german", "wachter", "honest"): (5.38, 3.89, 1.94, 3.54),
    ("3", "german", "sparse-wachter", "honest"): (11.85, 11.10, 2.45, 10.66),
    ("3", "german", "prototypes", "honest"): (15.32, 17.25, 1.39, 11.77),
    ("3", "german", "dice", "honest"): (39.28, 54.26, 14.98, 54.28),
    ("4", "adult", "dice", "paper"): (21.65, 18.26, 3.39, 8.56, 2.13, 0.804, 1.49),
    ("5", "german", "prototypes", "numbers"): (4.78, 4.19, 0.58, 1.83, 2.3, 0.6618, 0.79),
    ("5", "german", "dice", "numbers"): (6.72, 5.87, 0.85, 3.77, 1.5, 0.6814, 0.38),
    ("5", "german", "prototypes", "rounded"): (7.14, 7.17, 0.03, 7.82, 0.92, 0.700, 1.92),
    ("5", "german", "dice", "rounded"): (6.72, 5.87, 0.85, 3.77, 1.5, 0.6814, 0.38),
    ("6", "communities", "sparse-wachter", "mean"): (61.69, 44.62, 17.03, 38.74, 1.15, 0.800, 0.50),
    ("6", "communities", "sparse-wachter", "random"): (1.94, 1.71, 1.83, 0.23, 7.43, 0.796, 0.51),
    ("6", "communities", "sparse-wachter", "noise"): (4.80, 2.75, 2.05, 2.64, 1.04, 0.799, 0.80),
    ("6", "communities", "prototypes", "mean"): (75.69, 83.98, 8.29, 113.83, 0.74, 0.813, 0.68),
    ("6", "communities", "prototypes", "random"): (524.99, 503.56, 13.78, 449.60, 1.12, 0.807, 0.67),
    ("6", "communities", "prototypes", "noise"): (64.63, 72.08, 7.45, 88.00, 0.82, 0.802, 0.68),
    ("7", "german", "wachter", "mean"): (1.94, 1.29, 0.65, 0.96, 1.34, 0.665, 0.81),
    ("7", "german", "wachter", "random"): (1.18, 1.27, 0.18, 3.79, 1.07, 0.670, 0.80),
    ("7", "german", "wachter", "noise"): (1.22, 1.42, 0.19, 1.03, 1.38, 0.685, 0.36),
    ("7", "german", "sparse-wachter", "mean"): (5.58, 2.29, 3.29, 1.30, 1.31, 0.665, 0.81),
    ("7", "german", "sparse-wachter", "random"): (0.83, 0.95, 0.12, 1.36, 0.70, 0.677, 0.80),
    ("7", "german", "sparse-wachter", "noise"): (2.18, 3.24, 1.06, 1.26, 1.26, 0.677, 0.54),
    ("7", "german", "prototypes", "mean"): (3.24, 4.64, 1.39, 3.52, 1.32, 0.663, 0.98),
    ("7", "german", "prototypes", "random"): (3.81, 7.42, 3.61, 5.74, 1.29, 0.658, 0.43),
    ("7", "german", "prototypes", "noise"): (3.62, 3.47, 0.14, 2.54, 1.36, 0.658, 0.83),
    ("7", "german", "dice", "random"): (39.53, 36.53, 21.43, 3.00, 1.70, 0.668, 2.9),
}

PUBLISHED = {key: dict(zip(FIGURES, row, strict=False)) for key, row in _ROWS.items()}
