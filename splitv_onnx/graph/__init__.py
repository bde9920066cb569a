"""Reading every spelling of a split into one record, and writing the record for a target."""
