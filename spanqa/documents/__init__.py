"""Users' documents: reading, passages and retrieval. Nothing here imports torch or spaCy."""
