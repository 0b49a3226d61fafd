"""Fits the satellite temperatures of Heaton and others (2019), and scores the cells that they held out.

    python heaton.py DATA --choose     # compares models, and never reads a held-out value
    python heaton.py DATA [--model NAME] [--draws 80]

DATA/points/heaton_modis.csv.gz holds Lon, Lat, MaskTemp and TrueTemp on a 500 x 300 grid. `--choose` takes every
second training cell on each axis, hides those under the mirror image of the real clouds, and scores them.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import splitgauss as sg

SHAPE = (300, 500)
# Whether the Matérn field is stretched, and whether there is a second one, with a long range, on a coarse grid.
MODELS = {"plain": (False, False), "stretched": (True, False), "two": (False, True), "stretched-two": (True, True)}
CHOSEN = "stretched-two"


def read(data: Path, column: int) -> np.ndarray:
    path = data / "points/heaton_modis.csv.gz"
    return np.genfromtxt(path, delimiter=",", skip_header=1, usecols=column).reshape(SHAPE)


def stretch(image: np.ndarray) -> np.ndarray:
    """The anisotropy under which neighbours differ equally in all directions, with determinant 1."""
    corner, down, across, far = image[:-1, :-1], image[1:, :-1], image[:-1, 1:], image[1:, 1:]
    steps = np.array([down + far - corner - across, across + far - corner - down]).reshape(2, -1)
    roughness = np.cov(steps[:, ~np.isnan(steps).any(0)])
    return np.linalg.inv(roughness) * np.sqrt(np.linalg.det(roughness))


def predict(image: np.ndarray, wanted: np.ndarray, model: str, **run: Any) -> tuple[np.ndarray, np.ndarray, sg.Fit]:
    """The mean and deviation of a measurement at the `wanted` cells. Lengths are in cells, and priors are defaults."""
    (is_stretched, has_two), seen = MODELS[model], ~np.isnan(image)
    at, new = (np.argwhere(cells).astype(float) for cells in (seen, wanted))

    def trend(places: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(places)), places / image.shape - 0.5])

    fine = sg.Grid(np.add(image.shape, 10), origin=-5)
    terms = {
        "trend": sg.terms.Fixed(trend(at)),
        "fine": sg.terms.Matern(fine, anisotropy=stretch(image) if is_stretched else None, at=at),
    }
    if has_two:
        side = image.shape[1]
        terms["broad"] = sg.terms.Matern(sg.Grid.around(np.argwhere(seen | True), side / 40, side / 5), at=at)
    fit = sg.fit(sg.likelihoods.Normal(image[seen]), terms, rng=1, **run)
    found = fit.predict({name: trend(new) if name == "trend" else new for name in terms})
    return found.mean, np.sqrt(found.sd**2 + np.mean(fit["likelihood.sd"] ** 2)), fit


def scores(truth: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> str:
    """The competition's scores, for a normal predictive distribution."""
    error = abs(truth - mean)
    z, half = error / sd, stats.norm.ppf(0.975) * sd
    crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    interval = 2 * half + 40 * np.maximum(error - half, 0)
    return (
        f"MAE {error.mean():.3f}  RMSE {np.sqrt(np.mean(error**2)):.3f}  CRPS {crps.mean():.3f}  "
        f"interval score {interval.mean():.2f}  coverage {np.mean(error < half):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--choose", action="store_true")
    parser.add_argument("--model", choices=MODELS)
    parser.add_argument("--draws", type=int, default=80)
    args = parser.parse_args()
    training = read(args.data, 2)
    if args.choose:
        thinned = training[::2, ::2]
        hidden = np.isnan(thinned)[::-1, ::-1] & ~np.isnan(thinned)
        for model in [args.model] if args.model else MODELS:
            start = time.process_time()
            mean, sd, fit = predict(np.where(hidden, np.nan, thinned), hidden, model, draws=args.draws, chains=1)
            print(f"{fit}\n{model}: {scores(thinned[hidden], mean, sd)}  {time.process_time() - start:.0f} CPU s\n")
        return
    start = time.process_time(), time.perf_counter()
    mean, sd, fit = predict(training, np.isnan(training), args.model or CHOSEN, draws=args.draws, progress=True)
    spent = time.process_time() - start[0], time.perf_counter() - start[1]
    truth = read(args.data, 3)[np.isnan(training)]
    known = ~np.isnan(truth)
    print(f"{fit}\n\n{spent[0] / 60:.1f} CPU minutes, {spent[1] / 60:.1f} minutes")
    print(f"{known.sum()} held-out cells: {scores(truth[known], mean[known], sd[known])}")


if __name__ == "__main__":
    main()
