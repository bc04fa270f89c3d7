"""The tables, the manifest and the settings."""
