"""The executor that runs jobs on Ray."""
