"""Caps on multigrid's cycles and work, so that a change to the coarsening cannot quietly slow it."""

import pytest
from problems import PROBLEMS

import splitgauss as sg
from support import covariance_error


@pytest.mark.parametrize(
    ("name", "cycles", "work"),
    [
        ("lattice2d", 5, 10),
        ("lattice3d", 6, 10),
        ("layered3d", 10, 20),
        ("matern2d", 9, 18),
        ("matern3d", 9, 17),
        ("spacetime", 12, 19),
        ("crossed", 4, 5),
        ("shuffled3d", 8, 12),
        ("cloud3d", 8, 14),
        ("panel", 11, 17),
        ("threeway", 4, 5),
        ("smallworld", 8, 28),
    ],
)
def test_multigrid_stays_within_its_cycles(name, cycles, work):
    gaussian = sg.Gaussian(PROBLEMS[name](30_000, 1).precision, method="multigrid")
    assert gaussian.report.cycles <= cycles
    assert gaussian.report.work <= work
    assert covariance_error(gaussian, steps=3) < 1e-6


def test_a_lattice_of_odd_side_falls_into_cubes_too():
    report = sg.Gaussian(PROBLEMS["lattice3d"](31**3, 1).precision, method="multigrid").report
    assert report.levels[1] == 16**3 - 1
    assert report.cycles <= 6
