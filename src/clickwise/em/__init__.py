"""Expectation-maximisation for what click logs hide: groups, priors, position bias, late conversions."""
