"""How good predictions are: mergeable metrics, in total and by slice."""
