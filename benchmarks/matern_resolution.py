"""By how much a Matérn field's variance at a node is too large, far from the boundary, at each resolution."""

import numpy as np

import splitgauss as sg

STEPS = (6, 12)

print("| Domain | alpha |", " | ".join(f"range/{steps}" for steps in STEPS), "|")
for kind, axes, alphas in [(sg.Grid, 1, (1, 2, 3))] + [
    (kind, d, (2, 3)) for d in (2, 3) for kind in (sg.Grid, sg.Mesh)
]:
    for alpha in alphas:
        excess = []
        for steps in STEPS:
            domain = kind.around(np.zeros((1, axes)), 1 / steps, margin=2.2 if axes == 3 else 3)
            centre = np.arange(domain.size) == np.linalg.norm(domain.vertices, axis=1).argmin()
            field = sg.models.matern(domain, 1, alpha=alpha, expected_draws=1, tol=1e-3)
            excess.append(f"{field.solve(centre)[centre][0] - 1:.1%}")
        print(f"| {axes}-D {kind.__name__.lower()} | {alpha} |", " | ".join(excess), "|", flush=True)
