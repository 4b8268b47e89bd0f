"""Raw text and character offsets: tokens, alignment and highlighting. Nothing here needs scikit-learn."""
