"""The estimator from raw texts to spans, around a tagger of tokens."""
