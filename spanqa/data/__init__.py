"""Question files, tokens and tags, word vectors, npz features and batches."""
