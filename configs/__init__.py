"""One TOML file for each GPU generation: its facts and its pipeline."""
