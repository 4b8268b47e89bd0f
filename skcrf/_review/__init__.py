"""What helps a person check predictions: span probabilities, entropy and explanations."""
