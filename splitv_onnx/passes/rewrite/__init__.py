"""What a rule is, and the sweep that applies rules. It knows no rule."""
