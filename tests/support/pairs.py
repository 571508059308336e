"""Choose few cases of a matrix, such that any two values of two axes still meet in one."""

from itertools import combinations


def paired(cases):
    """`cases` are tuples with a value for each axis. The choice depends on nothing else, so every run has the same."""
    pairs = {case: set(combinations(enumerate(case), min(len(case), 2))) for case in cases}
    missing, chosen = set().union(*pairs.values()), set()
    while missing:
        chosen.add(best := max(cases, key=lambda case: len(pairs[case] & missing)))
        missing -= pairs[best]
    return chosen
