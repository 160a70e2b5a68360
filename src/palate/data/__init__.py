"""Reading events, numbering ids, and making synthetic data."""
