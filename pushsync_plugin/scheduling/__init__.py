"""Which jobs there are, and running them at their intervals."""
