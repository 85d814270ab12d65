"""BTrees with larger pages, since each page that a batch touches costs a trip to the database."""

from BTrees.OOBTree import OOBTree, OOTreeSet


class WideTree(OOBTree):
    max_leaf_size = 120


class WideSet(OOTreeSet):
    max_leaf_size = 120
