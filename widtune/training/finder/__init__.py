"""Training the text finder, on archive pages with layouts and on pages composed of handwriting and clutter."""
