"""Peers whose requirements clash with each other's. Each is a script, with an environment from the Makefile."""
