"""The model: a schema and a learner, and the ways that data passes through them."""
