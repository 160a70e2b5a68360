"""From learned state to a list. Nothing here changes what was learned."""
