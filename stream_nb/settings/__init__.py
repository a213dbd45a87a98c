"""Settings: what each table of config.toml holds, and how they are loaded."""
