"""Calls to Google: the client, its credentials and retries, and what the responses hold."""
