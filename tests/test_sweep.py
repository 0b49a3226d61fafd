"""A slice of the sweeps for silent errors."""

import pytest
import sweep
import sweep_conditioned


# Problem 735 is a nearly singular field with an intercept, in units far from 1. The means of the others need refining.
@pytest.mark.parametrize("seed", [627, 735, 853, 897, *range(2000, 2025)])
def test_a_random_problem_is_right_or_refused_by_every_method(seed):
    assert {outcome for _, outcome in sweep.outcomes(seed)} <= {"right", "refused"}


@pytest.mark.parametrize("seed", range(2000, 2012))
def test_a_random_conditioned_problem_is_right_or_refused_by_every_method(seed):
    assert {outcome for _, outcome in sweep_conditioned.outcomes(seed)} <= {"right", "refused"}
