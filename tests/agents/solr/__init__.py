"""A package, so that its tests share their servers."""
