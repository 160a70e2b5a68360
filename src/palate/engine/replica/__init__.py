"""Keeping one process's learned state level with a log."""
