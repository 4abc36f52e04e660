"""The tool service: its tools, and the pipeline that every call passes."""
