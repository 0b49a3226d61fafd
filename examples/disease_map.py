"""Maps the relative risk of a disease from counts by area, with a BYM2 model.

    python disease_map.py [GRAPH COUNTS.csv]

COUNTS.csv has a header and the columns region, observed, expected and a covariate, in the order of the graph's nodes.
With no arguments the areas are the squares of a lattice, and the counts are simulated.
"""

import sys

import numpy as np

import splitgauss as sg

if len(sys.argv) == 3:
    graph = sg.read_graph(sys.argv[1])
    _, observed, expected, covariate = np.loadtxt(sys.argv[2], delimiter=",", skiprows=1).T
else:
    rng, graph = np.random.default_rng(1), sg.Grid((15, 15)).stiffness() < 0
    expected, covariate = rng.gamma(3, 4, 225), rng.normal(size=225)
    risk = 0.2 * covariate + sg.models.icar(graph, sd=0.4).sample(rng=rng) + 0.15 * rng.normal(size=225)
    observed = rng.poisson(expected * np.exp(risk))

fit = sg.fit(
    sg.likelihoods.Poisson(observed, exposure=expected),
    {
        "beta": sg.terms.Fixed(np.column_stack([np.ones(len(observed)), covariate])),
        # Risks that differ from the average by a factor of e are unusual, and geography may explain little of them.
        "area": sg.terms.BYM2(graph, sd=sg.priors.PC(1, 0.01), mixing=sg.priors.PC(0.5, 2 / 3)),
    },
    rng=1,
)
print(fit)

log_risk = fit.predict(above=0)
low, middle, high = np.exp(log_risk.quantile([0.025, 0.5, 0.975]))
print(f"\n{np.sum(log_risk.exceedance > 0.95)} of {len(observed)} areas are over 95% likely to have a raised risk.")
print("area  raw ratio  relative risk")
for area in np.argsort(-middle)[:5]:
    print(f"{area:4}  {observed[area] / expected[area]:9.2f}  {middle[area]:.2f} ({low[area]:.2f} to {high[area]:.2f})")
