"""A reader for everyday questions: LoRA on deepset/tinyroberta-squad2."""
