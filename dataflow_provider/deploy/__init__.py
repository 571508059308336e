"""Replace a streaming job with a new release."""
