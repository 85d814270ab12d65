"""Host adapters: the only places that import a host."""
