"""widtune."""
