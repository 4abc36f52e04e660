"""The operators' web console, and the JSON API beside it."""
