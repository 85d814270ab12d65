"""The checks that come with pushsync. They are found as any add-on's are."""
