"""Recompute the convergence factors in two published tables of splitting samplers.

python examples/published_tables.py
"""

import scipy.sparse as sp

import splitgauss as sg
from splitgauss.splittings import SOR, SSOR, GaussSeidel, Jacobi, Richardson


def laplacian(neighbours):
    """The graph Laplacian of the 10 x 10 grid with 4 or 8 neighbours, in row order."""
    path = sp.diags([1.0, 1.0], [-1, 1], shape=(10, 10))
    adjacency = sp.kronsum(path, path) + (neighbours == 8) * sp.kron(path, path)
    return sp.csr_array(sp.diags(adjacency @ ([1.0] * 100)) - adjacency)


def fox_and_parker():
    """Table 3 of Fox and Parker (2017): each method's factor."""
    A = laplacian(4) + 1e-4 * sp.eye(100)
    plain = {
        "Richardson (1)": Richardson(1),
        "Jacobi": Jacobi(),
        "Gauss-Seidel": GaussSeidel(),
        "SSOR (1.6641)": SSOR(1.6641),
        "SOR (1.9852)": SOR(1.9852),
    }
    table = {name: sg.analyze(A, splitting).rate for name, splitting in plain.items()}
    return table | {f"Chebyshev SSOR ({omega})": sg.analyze(A, SSOR(omega)).chebyshev_rate for omega in (1, 1.6641)}


def vono_dobigeon_and_chainais(phi):
    """One column of the table of Vono, Dobigeon and Chainais (2022), who take omega from Jacobi's factor."""
    A = sp.eye(100) + phi * laplacian(8)
    jacobi = sg.analyze(A, Jacobi()).rate
    ssor = sg.analyze(A, SSOR(2 / (1 + (2 * (1 - jacobi)) ** 0.5)))
    return {
        "Richardson": sg.analyze(A, Richardson()).rate,
        "Jacobi": jacobi,
        "Gauss-Seidel": sg.analyze(A, GaussSeidel()).rate,
        "SOR": sg.analyze(A, SOR(2 / (1 + (1 - jacobi**2) ** 0.5))).rate,
        "SSOR": ssor.rate,
        "Chebyshev SSOR": ssor.chebyshev_rate,
    }


if __name__ == "__main__":
    print("Fox and Parker (2017): four neighbours, plus 1e-4 I")
    for name, factor in fox_and_parker().items():
        print(f"{name:26}{factor:.7f}")
    print("\nVono, Dobigeon and Chainais (2022): I + phi times eight neighbours")
    columns = {phi: vono_dobigeon_and_chainais(phi) for phi in (0.1, 1, 10)}
    print(f"{'phi':24}" + "".join(f"{phi:>10}" for phi in columns))
    for name in columns[1]:
        print(f"{name:24}" + "".join(f"{column[name]:10.6f}" for column in columns.values()))
