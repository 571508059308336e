"""Stage a Beam pipeline's Python file as a classic template. Beam is only ever imported in a subprocess."""
