"""Map the density of a tree species from where its trees stand, as a log-Gaussian Cox process.

    python examples/map_trees.py bei.csv [-o trees.png]

The file has columns x and y, in metres: 3,604 trees in a plot of 1000 by 500 m on Barro Colorado Island.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import splitgauss as sg

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("path")
parser.add_argument("-o", "--output", default="trees.png")
arguments = parser.parse_args()

CELL = 10
trees = np.loadtxt(arguments.path, delimiter=",", skiprows=1)
counts = np.histogram2d(*trees.T, bins=[np.arange(0, side + 1, CELL) for side in (1000, 500)])[0]
cells = sg.Grid(counts.shape, spacing=CELL, origin=CELL / 2)

# The field is log trees per hectare. It reaches past the plot, so that its edges have the right variance.
# Its range and deviation are round guesses.
domain = sg.Grid.around(cells.vertices, spacing=CELL, margin=150)
prior = sg.models.matern(domain, range=150, sd=1.4)
design, level = domain.projector(cells.vertices), np.log(len(trees) / 50) - 1.4**2 / 2
likelihood = sg.likelihoods.Poisson(counts, exposure=CELL**2 / 1e4)
trace = sg.mcmc(sg.Posterior(prior, likelihood, design, offset=level), draws=500, rng=1)
print(trace)

density = np.exp(design @ trace.draws.reshape(-1, domain.size).T + level)
low, high = np.quantile(density.sum(0) * CELL**2 / 1e4, [0.025, 0.975])
print(f"{len(trees)} trees stand; the expected number lies between {low:.0f} and {high:.0f}")

figure, axes = plt.subplots(2, 2, figsize=(11, 5.4), layout="constrained")
axes[0, 0].scatter(*trees.T, s=1, color="black")
axes[0, 0].set(title="Trees", aspect="equal", xlim=(0, 1000), ylim=(0, 500))
sg.plot.field(cells, density.mean(1), ax=axes[0, 1], title="Mean trees per hectare", norm="log")
sg.plot.field(cells, np.log(density).std(1), ax=axes[1, 0], title="Deviation of the log density", cmap="magma")
sg.plot.field(cells, (density > 100).mean(1), ax=axes[1, 1], title="Chance of over 100 per hectare", cmap="Greens")
figure.savefig(arguments.output, dpi=80)
