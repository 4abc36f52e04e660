"""Finding the few tools that fit a request, among thousands."""
