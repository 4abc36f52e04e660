"""Tool access: lists, follows and calls the tools of one or many services."""
