"""One split: its record, and its spellings read and written."""
