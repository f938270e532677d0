"""One folder for each HTTP API. A door only translates, and never imports another door."""
