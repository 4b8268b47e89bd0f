"""Hidden Markov models: symbols, counts and their smoothing, and Baum-Welch."""
