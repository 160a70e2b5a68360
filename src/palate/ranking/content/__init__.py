"""Finding items by what they are: their words and their vectors."""
