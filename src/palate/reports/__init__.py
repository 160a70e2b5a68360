"""Charts and offline HTML pages."""
