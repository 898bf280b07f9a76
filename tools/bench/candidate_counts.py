"""How many scores pass the threshold, in each data set of the selection workloads."""

# Typical image, the five detections of a sparse one, none at all, and a flood.
CANDIDATE_COUNTS = (10_000, 5, 0, 1_000_000)

ALL_SCORES = 31_702_968
SWEEP_COUNTS = (1_000, 100_000, 10_000_000, ALL_SCORES)
