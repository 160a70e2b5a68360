"""Measurements behind the figures in the docs. Run them from the checkout, with PALATE_DATA set."""
