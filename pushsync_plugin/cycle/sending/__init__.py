"""Sending: put what differs in doubt, push it, and settle the outcomes."""
