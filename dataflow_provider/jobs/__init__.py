"""Find, read, wait for and stop a job that exists."""
