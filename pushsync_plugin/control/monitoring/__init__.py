"""Metrics, the token that guards them, and notices to administrators."""
