"""Imports, feeds and settings as changes to a store: what each would do, its history, and undoing it."""
