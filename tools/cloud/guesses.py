"""The guesses of docs/emulator.md that two small batch jobs can show. Each is in the words that an observation uses."""

GUESSES = {
    "Missing template": "refused with 404",
    "Update with no such job": "refused with 400",
    "Validate-only launch": "accepted, with no job",
    "Queued job in lists": "listed",
    "Launch under a held name": "refused with 409",
    "Validate-only under a held name": "accepted, with no job",
    "Drain while QUEUED": "refused with 400",
    "Labels, classic": "all come back",
    "Labels, Flex": "all come back",
    "Parameters in the DESCRIPTION view": "shown",
    "A list's name filter": "exact",
    "A list's order, with no filter": "newest first",
    "Empty pages in lists": "none",
    "Messages with no minimum importance": "all, from DEBUG up",
    "pageSize of messages": "honoured",
    "Start-up message": "reported",
    "Launcher's log lines": "textPayload",
    "Dataflow's clock": "within a minute of this machine's",
}


def rows(seen):
    """`seen` has what was observed for each topic. None says that it could not be observed."""
    for topic, guess in GUESSES.items():
        found = seen.get(topic)
        yield topic, guess, found or "", "not seen" if found is None else "agrees" if found == guess else "DIFFERS"
