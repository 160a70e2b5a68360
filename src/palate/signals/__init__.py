"""What is counted from events, whatever the policy."""
