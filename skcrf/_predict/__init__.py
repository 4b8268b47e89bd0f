"""What a fitted model predicts, and the files that it is read from. Nothing here needs more than NumPy."""
