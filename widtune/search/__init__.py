"""Search spaces, and the only Ray imports."""

from widtune.environment import configure

configure()
