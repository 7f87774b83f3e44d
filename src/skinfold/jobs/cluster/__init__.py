"""The Ray executor. The only user of Ray."""
