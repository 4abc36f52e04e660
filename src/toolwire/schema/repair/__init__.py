"""Repair of a model's slips: made where the schema leaves exactly one reading, and nowhere else."""
