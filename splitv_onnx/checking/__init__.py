"""Running a source and its result, to see that they behave alike."""
