"""The shipped search spaces, as YAML files."""
