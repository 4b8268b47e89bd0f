"""What a fitted model predicts, for the estimators and for `runtime` alike. It needs only NumPy."""
