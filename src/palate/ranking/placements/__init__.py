"""Placements: the named places of a site where lists are shown, each with its own rules and its own blend."""
