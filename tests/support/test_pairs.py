from itertools import combinations, product

from tests.support.pairs import paired


def test_any_two_values_meet_in_far_fewer_cases():
    cases = list(product("abcd", "xyz", "01", "+-", "<>"))

    chosen = paired(cases)

    assert {pair for case in chosen for pair in combinations(case, 2)} == {
        pair for case in cases for pair in combinations(case, 2)
    }
    assert len(chosen) <= 14


def test_one_or_two_axes_keep_every_case():
    for cases in list(product("abc")), list(product("abc", "xy")):
        assert paired(cases) == set(cases)
