"""Sharpen a blurred, noisy image, with a credible interval for each pixel. The blur is never a matrix.

python examples/deblur.py [-n 200] [-o deblur.png]
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator

import splitgauss as sg

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("-n", "--draws", type=int, default=200)
parser.add_argument("-o", "--output", default="deblur.png")
arguments = parser.parse_args()

SIDE, BLUR, NOISE = 96, 2.0, 0.02
rng = np.random.default_rng(1)

# A scene of rings and spots.
grid = sg.Grid((SIDE, SIDE))
x, y = grid.vertices.T
radius = np.hypot(x - 40, y - 52)
truth = 0.5 * np.cos(radius**2 / 90) * np.exp(-((radius / 34) ** 4))
for spot_x, spot_y in [(76, 14), (83, 14), (80, 78), (14, 12)]:
    truth += 0.8 * np.exp(-((x - spot_x) ** 2 + (y - spot_y) ** 2) / 10)


def blur(image):
    return gaussian_filter(image.reshape(grid.shape), BLUR).ravel()


# The blur is its own transpose. A patch of the sensor is dead.
camera = LinearOperator((grid.size, grid.size), matvec=blur, rmatvec=blur, dtype=float)
photo = blur(truth) + NOISE * rng.standard_normal(grid.size)
photo[(abs(x - 60) < 5) & (abs(y - 40) < 5)] = np.nan

prior = sg.models.matern(grid, range=12, sd=0.25, alpha=3)
posterior = prior.observe(camera, photo, noise_sd=NOISE)
summary = posterior.summary(draws=arguments.draws, rng=rng)
low, high = summary.quantile(0.025), summary.quantile(0.975)

print(posterior.report)
print(f"RMSE {np.nanstd(photo - truth):.3f} in the photo and {np.std(summary.mean - truth):.3f} restored; ", end="")
print(f"the 95% intervals hold {np.mean((low < truth) & (truth < high)):.1%} of the pixels")

grey = {"cmap": "gray", "vmin": -0.6, "vmax": 0.8}
maps = {"Truth": truth, "Photo": photo, "Posterior mean": summary.mean, "Width of the 95% interval": high - low}
figure, axes = plt.subplots(1, 4, figsize=(14, 3.2), layout="constrained")
for ax, (title, values), style in zip(axes, maps.items(), [grey, grey, grey, {}], strict=True):
    sg.plot.field(grid, values, ax=ax, title=title, **style)
figure.savefig(arguments.output, dpi=80)
