"""From a suite to its results: planning, tuning, running and judging its rows."""
