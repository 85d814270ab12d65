"""All that is pickled. Moving or changing a class here needs a new format version."""
