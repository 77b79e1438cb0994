"""Tools built on evolution: studies, staged trees, niche elites, interactive evolution and the analysis of runs."""
