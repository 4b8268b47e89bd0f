"""The estimators: parameters, validation and fitted state."""
