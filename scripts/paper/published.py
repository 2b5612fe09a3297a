"""The paper's own figures (arXiv:2602.03915), to stand beside ours."""

LABELS = {
    "continuous": "Continuous",
    "vq-vae": "VQ-VAE",
    "vq-vae-2": "VQ-VAE-2",
    "fsq": "FSQ",
    "ibq": "IBQ",
    "var-large": "VAR large",
    "var-small": "VAR small",
    "paper-4x4": "Phaedra",
    "codebook-ablation": "Codebook ablation",
    "residual-ablation": "Residual ablation",
}
METRICS = {
    "nmae": "nMAE",
    "nrmse": "nRMSE",
    "local_variance_error": "Local variance error",
    "min_coherence": "Min coherence",
}

# Tables 2 and 5: the METRICS in distribution, on OD1 and on OD2.
SUMMARY = {
    "continuous": [
        (0.672, 1.122, 2.98, 98.4),
        (1.155, 2.09, 3.4, 99.2),
        (2.036, 2.963, 3.01, 96.9),
    ],
    "vq-vae-2": [
        (3.024, 5.069, 15.02, 79.1),
        (2.113, 5.854, 21.55, 87.5),
        (4.449, 5.833, 17.06, 68.9),
    ],
    "fsq": [(2.603, 4.292, 11.29, 85.3), (1.876, 4.314, 20.55, 93.8), (3.831, 4.997, 11.65, 68.0)],
    "ibq": [
        (8.492, 13.186, 44.65, 37.9),
        (7.207, 13.155, 50.14, 47.0),
        (16.215, 20.69, 55.02, 16.5),
    ],
    "var-large": [
        (3.229, 5.112, 13.33, 81.7),
        (2.189, 4.496, 16.07, 91.9),
        (6.18, 7.807, 14.77, 61.5),
    ],
    "var-small": [
        (4.056, 6.266, 16.04, 75.6),
        (2.627, 5.374, 19.02, 88.1),
        (9.353, 12.437, 21.64, 40.1),
    ],
    "paper-4x4": [(1.522, 2.489, 5.96, 93.6), (1.217, 2.442, 6.47, 98.0), (2.5, 3.363, 5.82, 79.9)],
    "codebook-ablation": [(2.385, 3.793, 9.99, 88.3)],
    "residual-ablation": [(1.85, 3.322, 9.01, 89.9)],
}

# Table 19's nMAE: RKH, SVS, Poisson, Darcy, Allen-Cahn and the wave equation.
UNSEEN = {
    "continuous": (2.68, 0.34, 0.71, 0.42, 1.42, 5.31),
    "vq-vae-2": (3.93, 0.70, 11.79, 2.64, 15.05, 2.12),
    "fsq": (2.74, 0.95, 6.11, 3.74, 6.80, 2.82),
    "ibq": (11.65, 3.81, 25.08, 15.30, 21.79, 12.12),
    "var-large": (3.32, 1.25, 11.32, 4.43, 7.00, 4.09),
    "var-small": (4.14, 1.49, 20.59, 6.43, 8.54, 5.01),
    "paper-4x4": (2.15, 0.44, 4.56, 1.26, 4.42, 2.34),
}

# Table 3's METRICS on 512x512 flows, by patch: Phaedra, then Cosmos.
FINE = {
    8: [(1.20, 2.35, 19.81, 95.3), (5.73, 7.12, 30.44, 80.4)],
    16: [(2.33, 4.29, 44.42, 86.2), (14.53, 17.10, 64.08, 60.2)],
}

# Relative L1 and L2 of Table 4 (Sentinel-2 L1C) and Table 21 (ERA5 winds), by preset and patch.
REAL = {
    "satellite": {
        ("continuous", 4): (7.426, 8.1),
        ("fsq", 4): (11.053, 12.405),
        ("paper-4x4", 4): (8.895, 9.749),
        ("paper-4x4", 8): (9.9, 11.475),
    },
    "weather": {
        ("continuous", 4): (3.575, 5.254),
        ("fsq", 4): (9.567, 14.003),
        ("paper-4x4", 4): (6.391, 9.117),
        ("paper-4x4", 8): (23.912, 35.491),
    },
}
