"""The models of an ensemble, behind the one protocol in base.py. The only user of torch."""
