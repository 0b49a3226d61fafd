"""A slice of the sweep for silent errors."""

import pytest
from sweep import outcomes


# Problem 735 is a nearly singular field with an intercept, in units far from 1.
@pytest.mark.parametrize("seed", [735, *range(2000, 2030)])
def test_a_random_problem_is_right_or_refused_by_every_method(seed):
    assert {outcome for _, outcome in outcomes(seed)} <= {"right", "refused"}
