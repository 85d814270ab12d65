"""pushsync as a plugin for Indico 3.3."""
