"""Extractors: consumers that announce themselves on a broker, and that an administrator binds."""
