"""Objectives, optimisers and online updates. None of them knows an estimator."""
