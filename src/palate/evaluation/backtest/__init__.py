"""A log replayed in order of time, to see which policy would have foreseen it best."""
