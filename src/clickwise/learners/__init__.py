"""Learners: the table of features, the update rules, and the loops that apply them."""
