"""A gateway's file, read into settings. Nothing here runs a tool or a source."""
