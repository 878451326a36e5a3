"""Tables on disk, read as people save them."""
