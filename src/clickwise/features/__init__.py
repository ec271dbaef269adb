"""From columns to features: the schema, and the one encoder behind every interface."""
