"""From a label as it was written to a class, by one resolver for every command."""
