"""The search provider behind Indico's own search pages."""
