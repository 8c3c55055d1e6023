"""Finding, ranking, gating and rendering records."""
