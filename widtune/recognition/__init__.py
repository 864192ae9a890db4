"""A page → its descriptor → a gallery of writers → a calibrated answer."""
