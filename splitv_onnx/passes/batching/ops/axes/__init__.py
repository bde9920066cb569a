"""Ops that work along some axes of a lane, and treat all others alike."""
