"""Fill the cloud gaps in a satellite image of land temperature, with an error map.

    python examples/fill_gaps.py heaton_modis.csv.gz [-o gaps.png]

The file is the MODIS scene of Heaton et al. (2019), with columns Lon, Lat, MaskTemp (the training cells) and TrueTemp.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
from scipy.stats import norm

import splitgauss as sg

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("path")
parser.add_argument("-o", "--output", default="gaps.png")
arguments = parser.parse_args()

lon, lat, seen, truth = np.genfromtxt(arguments.path, delimiter=",", skip_header=1).T
pixels = np.column_stack([np.unique(degrees, return_inverse=True)[1] for degrees in (lon, lat)])
known, held_out = np.isfinite(seen), np.isnan(seen) & np.isfinite(truth)

# Temperature is slanted local detail, plus a broad field, plus a plane. Lengths are in pixels. The detail and the
# noise are set by maximum likelihood on a patch of training cells; the broad field's values are round guesses.
NOISE = 0.15
fine, coarse = sg.Grid.around(pixels, spacing=1, margin=10), sg.Grid.around(pixels, spacing=10, margin=150)
plane = np.column_stack([np.ones(len(pixels)), pixels / pixels.max(0) - 0.5])
prior = sg.models.stack(
    sg.models.matern(fine, range=5, sd=1.6, anisotropy=[[2.7, 1.45], [1.45, 1.15]]),
    sg.models.matern(coarse, range=80, sd=1.5),
    sg.Gaussian(np.eye(3) / 100**2),
)
design = sp.hstack([fine.projector(pixels), coarse.projector(pixels), sp.csr_array(plane)])
summary = prior.observe(design, seen, noise_sd=NOISE).summary(of=design, rng=1)  # NaN is not observed

sd = np.hypot(summary.sd, NOISE)[held_out]
error = (truth - summary.mean)[held_out]
z = error / sd
crps = sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi))
print(f"{held_out.sum()} held-out cells: MAE {abs(error).mean():.2f}, RMSE {np.sqrt(np.mean(error**2)):.2f}, ", end="")
print(f"CRPS {crps.mean():.2f}, coverage of 95% intervals {np.mean(abs(z) < 1.96):.2f}")

image = sg.Grid(pixels.max(0) + 1)
heat = {"cmap": "inferno", "vmin": np.nanquantile(seen, 0.001), "vmax": np.nanmax(seen)}
maps = {"Seen (°C)": seen, "Filled": summary.mean, "Truth": truth, "Standard deviation": summary.sd}
figure, axes = plt.subplots(2, 2, figsize=(12, 6.4), layout="constrained")
for ax, (title, values), style in zip(axes.flat, maps.items(), [heat, heat, heat, {}], strict=True):
    sg.plot.field(image, values[np.lexsort(pixels.T[::-1])], ax=ax, title=title, **style)
figure.savefig(arguments.output, dpi=100)
