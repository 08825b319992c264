"""Sound and options to one stream of `Motion`, which both engines draw."""
