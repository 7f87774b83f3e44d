"""Results in, plain sentences out, for the report and the terminal."""
