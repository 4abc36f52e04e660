"""The servers under measurement. Each runs in a process of its own."""
