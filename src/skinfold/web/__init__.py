"""A page and an HTTP API for a model: a thin shell over the predictor."""
