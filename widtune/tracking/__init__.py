"""The workspace, and the only MLflow imports: runs, the registry and the logged model."""

from widtune.environment import configure

configure()
