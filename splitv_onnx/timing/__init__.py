"""Timing and profiling models. It checks nothing."""
