"""Learned state: what applying a log in order gives."""
