"""The log that is a store's truth, and the snapshots that spare replaying it."""
