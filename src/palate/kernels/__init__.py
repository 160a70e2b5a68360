"""Compiled parts that several algorithms share."""
