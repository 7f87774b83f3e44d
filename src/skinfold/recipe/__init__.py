"""Every setting of a study, and the TOML files and overrides that give them."""
