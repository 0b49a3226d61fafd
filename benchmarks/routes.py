"""How near "auto" comes to the best forced method, for 1, 100 and 10,000 draws. The goal is within 1.3 times.

    python routes.py [SCALE] [PROBLEM ...]

Set-up is timed for each count. Draws past the first are timed 32 at a time, and that rate stands for the rest.
"""

import sys
import time

from problems import PROBLEMS
from race import RACES

import splitgauss as sg

BATCH = 32


def job(problem, method, count):
    """The method used, and the seconds of set-up, of one draw, and of each draw in a batch."""
    start = time.perf_counter()
    gaussian = sg.Gaussian(problem.precision, problem.shift, method=method, expected_draws=count).prepare()
    ready = time.perf_counter()
    gaussian.sample(rng=0)
    drawn = time.perf_counter()
    if count > 1:
        gaussian.sample(BATCH, rng=0)
    return gaussian.report.method, ready - start, drawn - ready, (time.perf_counter() - drawn) / BATCH


def total(timing, count):
    _, set_up, one, each = timing
    return set_up + (one if count == 1 else count * each)


def main():
    scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    for name in sys.argv[2:] or RACES:
        problem = PROBLEMS[name](int(RACES[name].size * scale), 0)
        forced = [job(problem, method, 100) for method in ("multigrid", "cholesky")]
        cells = []
        for count in (1, 100, 10_000):
            auto, best = job(problem, "auto", count), min(forced, key=lambda timing: total(timing, count))
            cells.append(f"{count}: {auto[0]} {total(auto, count) / total(best, count):.2f} of {best[0]}")
        times = ", ".join(f"{method} {set_up:.2f} s + {1e3 * each:.1f} ms" for method, set_up, _, each in forced)
        print(f"{name:10} {'; '.join(cells)} ({times})", flush=True)


if __name__ == "__main__":
    main()
