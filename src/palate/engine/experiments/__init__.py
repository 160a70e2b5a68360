"""Live experiments: starting and ending them, their arms, and their users."""
