"""What polynomial acceleration does for Gibbs, pCN, MALA and HMC, in the slowest mode.

python benchmarks/acceleration.py count    # iterations and sweeps for an effective draw
python benchmarks/acceleration.py time     # seconds for an iteration; wants a quiet machine
python benchmarks/acceleration.py report   # fitted exponents, goals and the plot

The stages share a JSON file. Every matrix is a graph Laplacian plus a ridge, so its slowest mode is the constant.

Against the condition number, on a 16 x 16 lattice, effective sizes are those of 16 chains that start in
equilibrium and run for several autocorrelation times. Against n, on lattice3d, autocorrelation times
are predicted by `analyze`. At n = 262,144 they are also measured, from the mode's mean squared jump.
"""

import argparse
import dataclasses
import json
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from problems import lattice

import splitgauss as sg
from splitgauss.kernels import HMC, MALA, PCN, Gibbs, SplitHMC
from splitgauss.splittings import SSOR, Chebyshev, Multigrid, Richardson

CONDITIONS = [1e2, 1e3, 1e4, 1e5]
SIZES = [1000, 8000, 64_000, 262_144, 1_000_000]
CONTEST = 262_144
CHAINS = {"condition": 16, "size": 4}
SWEEP, IDENTITY = SSOR(1.0, order="tuned"), Richardson(1.0)
METHODS = {
    "condition": {
        "Gibbs": Gibbs(SWEEP),
        "pCN": PCN(1.0, preconditioner=SWEEP),
        "MALA": MALA(preconditioner=SWEEP),
        "HMC": HMC(preconditioner=SWEEP),
        "Gibbs, Chebyshev": Gibbs(Chebyshev(SWEEP)),
        "pCN, Chebyshev": PCN(1.0, preconditioner=Chebyshev(SWEEP)),
        "MALA, Chebyshev": MALA(preconditioner=Chebyshev(SWEEP)),
    },
    "size": {
        "Gibbs": Gibbs(SWEEP),
        "MALA": MALA(preconditioner=IDENTITY),
        "HMC": HMC(preconditioner=IDENTITY),
        "Gibbs, Chebyshev": Gibbs(Chebyshev(SWEEP)),
        "SplitHMC, multigrid": SplitHMC(preconditioner=Multigrid()),
    },
}


def problem(panel, value):
    """The Gaussian, and the variance of the sum of its unknowns."""
    if panel == "size":
        matrix = lattice(value, 1, 3).precision
    else:
        laplacian = lattice(256, 1, 2).precision
        laplacian = laplacian - sp.diags(laplacian.sum(1))
        matrix = laplacian + np.linalg.eigvalsh(laplacian.toarray())[-1] / (value - 1) * sp.eye(256)
    return sg.Gaussian(matrix, progress=False), matrix.shape[0] ** 2 / matrix.sum()


def settled(kernel, row):
    """The kernel with what was tuned filled in."""
    return dataclasses.replace(
        kernel, **{key: row[key] for key in ("step_size", "n_steps", "jitter") if key in vars(kernel)}
    )


def predict(gaussian, kernel):
    analysis = sg.analyze(gaussian, kernel)
    keys = ("step_size", "n_steps", "jitter", "work", "acceptance")
    return {key: getattr(analysis, key) for key in keys} | {"predicted": time_of(analysis.jump * analysis.spectrum[0])}


def time_of(jump):
    """The autocorrelation time of a mode whose mean squared jump is so many times its variance."""
    return 4 / jump - 1


def longer_path(gaussian, kernel, row):
    """Plain HMC at the path that suits the slowest mode best, which is longer than the default."""
    rows = [predict(gaussian, settled(kernel, row | {"n_steps": round(k * row["n_steps"])})) for k in (1.3, 1.6, 1.9)]
    return min([row, *rows], key=lambda row: row["predicted"] * row["work"])


def measure_by_effective_size(gaussian, kernel, row):
    iterations = max(min(40 * row["predicted"], 5e5), 5 * row["predicted"])
    draws, thin = (2000, 1) if iterations < 2000 else (1000, round(iterations / 1000))
    trace = sg.mcmc(gaussian, settled(kernel, row), draws, CHAINS["condition"], 1, thin=thin)
    effective = float(sg.diagnose(trace.draws.sum(2)).ess)
    return {"measured": draws * thin * CHAINS["condition"] / effective, "accepted": trace.acceptance}


def measure_by_jump(gaussian, variance, kernel, row):
    jumps, accepted = [], []
    for seed in range(1 if row["work"] > 100 else 4):
        trace = sg.mcmc(gaussian, settled(kernel, row), 26, CHAINS["size"], seed)
        jumps.append(np.mean(np.diff(trace.draws.sum(2)) ** 2) / variance)
        accepted.append(trace.acceptance)
    return {"measured": time_of(np.mean(jumps)), "accepted": np.mean(accepted)}


def count(panel, value):
    gaussian, variance = problem(panel, value)
    for name, kernel in METHODS[panel].items():
        row = predict(gaussian, kernel)
        if panel == "size" and name == "HMC":
            row = longer_path(gaussian, kernel, row)
        if panel == "condition":
            row |= measure_by_effective_size(gaussian, kernel, row)
        elif value == CONTEST and not name.startswith("Gibbs"):
            row |= measure_by_jump(gaussian, variance, kernel, row)
        print(panel, value, name, row, flush=True)
        yield {"panel": panel, "value": value, "name": name} | row


def seconds_an_iteration(gaussian, row):
    """By the difference of a long run and a short one, which cancels set-up. A long path is timed in part."""
    steps = row["n_steps"] and min(row["n_steps"], 10**8 // gaussian.size)
    share, chains = steps / row["n_steps"] if steps else 1, CHAINS[row["panel"]]
    kernel = settled(METHODS[row["panel"]][row["name"]], row | {"n_steps": steps})
    extra = max(1, int((4e8 if gaussian.size > 1e5 else 6e7) / (share * row["work"] * gaussian.size * chains)))
    seconds = []
    for draws in (1, 1 + extra):
        start = time.perf_counter()
        sg.mcmc(gaussian, kernel, draws, chains, 1, keep=[0])
        seconds.append(time.perf_counter() - start)
    return (seconds[1] - seconds[0]) / extra / share


def autocorrelation_time(row):
    return row["measured" if row["panel"] == "condition" else "predicted"]


def report(rows, picture):
    print(f"{'sweeps an effective draw':26}" + "".join(f"{value:>10.0e}" for value in CONDITIONS) + "  exponent")
    met = True
    for name in METHODS["condition"]:
        sweeps = [row["work"] * row["measured"] for row in rows if (row["panel"], row["name"]) == ("condition", name)]
        exponent = np.polyfit(np.log(CONDITIONS), np.log(sweeps), 1)[0]
        met &= abs(exponent - (0.5 if "Chebyshev" in name or name == "HMC" else 1)) < 0.1
        print(f"{name:26}" + "".join(f"{value:10.0f}" for value in sweeps) + f"{exponent:10.2f}")
    contest = {
        row["name"]: row for row in rows if (row["panel"], row["value"]) == ("size", CONTEST) and "measured" in row
    }
    # Rivals get the better of their two times. SplitHMC gets the worse, and no credit for antithetic draws.
    ours = contest.pop("SplitHMC, multigrid")
    rate = CHAINS["size"] / ours["seconds"] / max(ours["measured"], ours["predicted"], 1)
    print(f"\nn = {CONTEST}: SplitHMC accepts {ours['accepted']:.0%} and makes {rate:.3g} effective draws a second")
    for name, goal in [("HMC", 20), ("MALA", 1000)]:
        row = contest[name]
        theirs = CHAINS["size"] / row["seconds"] / min(row["measured"], row["predicted"])
        met &= rate / theirs >= goal and ours["accepted"] == 1
        print(f"{name} accepts {row['accepted']:.0%} and makes {theirs:.3g}: {rate / theirs:.0f}x, goal {goal}x")
    plot(rows, picture)
    return met


def plot(rows, picture):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    colours = {"Gibbs": "#0072b2", "pCN": "#009e73", "MALA": "#d55e00", "HMC": "#cc79a7", "SplitHMC": "black"}
    titles = ["16 x 16 lattice, all on SSOR, 16 chains", "3-D lattice, plain MALA and HMC, 4 chains"]
    for axes, panel, title, label in zip(panels, METHODS, titles, ["condition number", "unknowns"], strict=True):
        for name in METHODS[panel]:
            line = [row for row in rows if (row["panel"], row["name"]) == (panel, name)]
            rates = [CHAINS[panel] / row["seconds"] / autocorrelation_time(row) for row in line]
            style = "o-" if "," in name else "o--"
            axes.loglog(
                [row["value"] for row in line], rates, style, color=colours[name.split(",")[0]], label=name, ms=4
            )
        axes.set(xlabel=label, ylabel="effective draws a second, slowest mode", title=title)
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8, handlelength=4, frameon=False, loc="lower left")
    figure.savefig(picture, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=["count", "time", "report"])
    parser.add_argument("--only", type=float, nargs="+", help="just these condition numbers and sizes")
    parser.add_argument("--results", type=Path, default=Path("acceleration.json"))
    parser.add_argument("--picture", type=Path, default=Path("acceleration.png"))
    options = parser.parse_args()
    rows = json.loads(options.results.read_text()) if options.results.exists() else []
    if options.stage == "report":
        raise SystemExit(0 if report(rows, options.picture) else "a goal is missed")
    for panel, value in [("condition", value) for value in CONDITIONS] + [("size", value) for value in SIZES]:
        if options.only and value not in options.only:
            continue
        here = [row for row in rows if (row["panel"], row["value"]) == (panel, value)]
        if options.stage == "count":
            rows = [row for row in rows if row not in here] + list(count(panel, value))
        else:
            gaussian = problem(panel, value)[0].prepare()
            for row in here:
                row["seconds"] = seconds_an_iteration(gaussian, row)
        options.results.write_text(json.dumps(sorted(rows, key=lambda row: row["value"])))


if __name__ == "__main__":
    main()
