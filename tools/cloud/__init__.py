"""`make test-cloud`: run two small jobs on a real project, and compare its answers with the emulator's guesses."""
