"""Reading, checking and repairing by JSON Schema. No I/O."""
