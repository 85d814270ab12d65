"""Reads what users type: sizes, durations, days and rules."""
