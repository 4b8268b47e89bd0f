"""From tokens or feature dicts to a SequenceMatrix."""
