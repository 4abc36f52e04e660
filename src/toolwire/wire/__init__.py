"""Pure conversions to and from each dialect. Wire field names appear only here."""
