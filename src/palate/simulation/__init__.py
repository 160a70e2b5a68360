"""Running policies in a world whose ratings are known but hidden."""
