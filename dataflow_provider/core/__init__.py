"""What every other package shares: jobs, states, errors, names and argument readers. There is no I/O here."""
