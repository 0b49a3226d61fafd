"""What users pass: every form of a good matrix gives the same draws, and a bad one a clear error."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import splitgauss as sg
from support import METHODS, laplacian, tridiagonal

T3 = tridiagonal(3)


def changed(place, value):
    matrix = T3.toarray().astype(type(value))
    matrix[place] = value
    return matrix


def test_every_storage_gives_the_same_draws_and_is_left_as_it_was():
    matrix = laplacian(6, 7, ridge=1)
    entries = matrix.tocoo()
    order = np.random.default_rng(0).permutation(2 * entries.nnz)
    halves = np.tile(entries.data / 2, 2)[order], (np.tile(entries.row, 2)[order], np.tile(entries.col, 2)[order])
    zeros = np.r_[entries.data, 0], (np.r_[entries.row, 0], np.r_[entries.col, 41])
    backwards = np.concatenate([np.arange(a, b)[::-1] for a, b in zip(matrix.indptr, matrix.indptr[1:], strict=False)])
    unsorted = sp.csr_array((matrix.data[backwards], matrix.indices[backwards], matrix.indptr))
    wide = matrix.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    forms = [matrix.asformat(layout) for layout in ("csc", "coo", "lil", "dok", "dia", "bsr")]
    forms += [sp.csr_matrix(matrix), matrix.toarray(), matrix.toarray().T, matrix.astype(int), matrix.astype("f4")]
    forms += [sp.coo_array(halves), sp.csr_array(zeros), unsorted, wide]
    for method in METHODS:
        expected = sg.Gaussian(matrix, method=method).sample(3, rng=1)
        assert all(np.array_equal(sg.Gaussian(form, method=method).sample(3, rng=1), expected) for form in forms)
    assert np.array_equal(unsorted.indices, matrix.indices[backwards])


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("half", "triangle"), [(sp.triu, "upper"), (sp.tril, "lower")])
def test_one_triangle_needs_its_option(half, triangle, layout):
    with pytest.raises(sg.InputError, match=f'triangle="{triangle}"'):
        sg.Gaussian(half(T3, format=layout))
    assert np.array_equal(
        sg.Gaussian(half(T3, format=layout), triangle=triangle).sample(rng=1), sg.Gaussian(T3).sample(rng=1)
    )


def test_asymmetry_from_rounding_is_accepted():
    np.testing.assert_allclose(sg.Gaussian(changed((0, 1), -1 + 1e-14)).sample(rng=1), sg.Gaussian(T3).sample(rng=1))


def test_asymmetry_from_rounding_in_single_precision_is_accepted():
    design = np.random.default_rng(0).standard_normal((60, 20)).astype("f4")
    matrix = sp.csr_array(design.T) @ sp.diags(np.linspace(1, 2, 60, dtype="f4")) @ sp.csr_array(design)
    assert abs(matrix - matrix.T).max() > 1e-6
    exact = matrix.toarray().astype(float)
    assert np.array_equal(sg.Gaussian(matrix).precision.toarray(), (exact + exact.T) / 2)
    with pytest.raises(sg.InputError, match="not symmetric"):
        sg.Gaussian(changed((1, 2), np.float32(-0.999)))


def test_a_right_hand_side_may_be_sparse():
    np.testing.assert_allclose(4 * sg.Gaussian(T3).solve(sp.identity(3)), [[3, 2, 1], [2, 4, 2], [1, 2, 3]])


@pytest.mark.parametrize(
    ("precision", "keywords", "message"),
    [
        (changed((1, 2), -0.9), {}, r"\(1, 2\) is -0.9"),
        (changed((2, 1), np.nan), {}, r"\(2, 1\).*NaN"),
        (changed((1, 1), np.inf), {}, r"\(1, 1\).*inf"),
        (changed((2, 2), 0.0), {}, r"\(2, 2\)"),
        (changed((1, 2), 1j), {}, r"complex.*\(1, 2\)"),
        (sp.csr_array(changed((1, 2), 1j)), {}, r"complex.*\(1, 2\)"),
        (np.ones((2, 3)), {}, "square, not 2 x 3"),
        (np.ones((0, 0)), {}, "empty"),
        (np.ones(3), {}, "must be a matrix"),
        ("A.mtx", {}, "read_matrix"),
        ([["1"]], {}, "real numbers"),
        ([[10**400]], {}, "too large"),
        (sp.triu(T3), {"triangle": "lower"}, r"\(0, 1\)"),
        (T3, {"triangle": "both"}, "upper"),
        (T3, {"mean": [1, 2, 3], "shift": [0, 0, 4]}, "not both"),
        (T3, {"mean": [1, 2]}, "length 2.* 3 unknowns"),
        (T3, {"shift": [0, np.nan, 0]}, "entry 1 of the shift"),
        (T3, {"method": "qr"}, "multigrid"),
        (T3, {"tol": 0}, "tol"),
        (T3, {"tol": np.nan}, "tol"),
        (T3, {"threads": 0}, "threads"),
        (T3, {"max_cycles": -1}, "max_cycles"),
    ],
)
def test_construction_names_the_cause_and_the_place(precision, keywords, message):
    with pytest.raises(sg.InputError, match=message):
        sg.Gaussian(precision, **keywords)


def test_a_corrupt_sparse_matrix_is_refused():
    matrix = T3.copy()
    matrix.indices[3] = 99
    with pytest.raises(sg.InputError, match="row 1 has index 99"):
        sg.Gaussian(matrix)


@pytest.mark.parametrize("method", METHODS)
def test_an_indefinite_matrix_never_gives_draws(method):
    small = sg.Gaussian([[1, 2], [2, 1]], method=method)
    with pytest.raises(sg.NotPositiveDefiniteError):
        small.sample()
    with pytest.raises((sg.NotPositiveDefiniteError, sg.ConvergenceError)):
        sg.Gaussian(laplacian(150, 150, ridge=-1e-8), method=method).sample()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sides", [(2,), (7,), (9, 9), (150, 150), (25, 25, 25)])
@pytest.mark.parametrize("scale", [1, 0.1, 1 / 3])
def test_a_graph_laplacian_is_called_singular(method, sides, scale):
    with pytest.raises(sg.NotPositiveDefiniteError, match=r"singular.*null_space"):
        sg.Gaussian(scale * laplacian(*sides), method=method).sample()


def test_bad_calls_are_refused():
    gaussian = sg.Gaussian(T3)
    calls = [
        (lambda: gaussian.step(np.zeros(3), rng=1), "Generator"),
        (lambda: gaussian.step(np.zeros(4)), "3 unknowns"),
        (lambda: gaussian.solve([1, np.inf, 0]), "entry 1"),
        (lambda: gaussian.sample(-1), "size"),
        (lambda: gaussian.sample(2, rng="x"), "rng"),
        (lambda: gaussian.sample(2, out=np.empty((3, 3))), "shape"),
        (lambda: gaussian.sample(2, out=np.empty((2, 3), "f4")), "float64"),
        (lambda: gaussian.update(precision=np.eye(4)), "4 unknowns"),
    ]
    for call, message in calls:
        with pytest.raises(sg.InputError, match=message):
            call()
    with pytest.raises(MemoryError, match="GB"):
        gaussian.sample(10**15)
    with pytest.raises(sg.DeviceError):
        sg.Gaussian(T3, device="abacus")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.models.random_walk(5, cyclic="no"), "cyclic must be True or False"),
        (lambda: sg.models.icar(np.ones((2, 2)), scaled=0.5), "scaled must be True or False"),
        (lambda: sg.solve(T3, 1, triangle=True), "triangle must be"),
        (lambda: sg.mcmc(sg.Gaussian(T3), keep=slice(1.5)), "keep must pick"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()


def test_the_noise_of_a_masked_observation_may_be_masked_too():
    y = np.ma.array([1, 5, 2], mask=[False, True, False])
    expected = sg.Gaussian(T3).observe(np.eye(3)[::2], [1, 2], [1, 2]).mean()
    np.testing.assert_allclose(sg.Gaussian(T3).observe(np.eye(3), y, noise_sd=y).mean(), expected)
    with pytest.raises(sg.InputError, match="entry 1 of noise_sd"):
        sg.Gaussian(T3).observe(np.eye(3), y.data, noise_sd=y)


def test_a_pickled_likelihood_still_refuses_a_transposed_offset():
    likelihood = pickle.loads(pickle.dumps(sg.likelihoods.Poisson(np.ones((2, 3)))))
    with pytest.raises(sg.InputError, match=r"offset has shape \(3, 2\)"):
        sg.Posterior(sg.Gaussian(np.eye(6)), likelihood, offset=np.zeros((3, 2)))
