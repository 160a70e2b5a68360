"""One file for each algorithm. What they share is in the folder above."""
