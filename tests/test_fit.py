"""Fits against posteriors that are found another way: by dense algebra and quadrature, and by Stan."""

import csv
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import special, stats

import splitgauss as sg
from splitgauss import likelihoods, priors, terms

# Each comparison allows this many standard errors, so a right sampler fails one in 150,000. With the effective
# sample sizes that are required, a mean that is off by a third of a deviation is caught.
ERRORS = 4.5
LEAST_ESS = 300
RUNS = {
    "auto": {"rng": 1, "threads": 1},
    "multigrid": {"method": "multigrid", "draws": 1300, "chains": 2, "warmup": 40, "rng": 1, "threads": 1},
}


def path(n):
    return sp.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1])


def lattice(rows, columns):
    return sp.kronsum(path(rows), path(columns))


def islands(*graphs):
    """Components whose nodes are shuffled together."""
    graph = sp.csr_array(sp.block_diag([np.zeros((1, 1)) if graph is None else graph for graph in graphs]))
    order = np.random.default_rng(0).permutation(graph.shape[0])
    return graph[order][:, order]


def icar_covariance(graph, scaled=True):
    weights = graph.toarray()
    covariance = np.linalg.pinv(np.diag(weights.sum(1)) - weights, hermitian=True, rcond=1e-10)
    covariance += np.diag(weights.sum(1) == 0)
    labels = sp.csgraph.connected_components(graph)[1]
    factors = np.exp(np.bincount(labels, np.log(covariance.diagonal())) / np.bincount(labels))
    return covariance / factors[labels] if scaled else covariance


def car_covariance(graph, alpha):
    weights = graph.toarray()
    return np.linalg.inv(np.diag(np.maximum(weights.sum(1), 1)) - alpha * weights)


@cache
def walk_covariance(n, order, flat_from=None):
    """Off the polynomials, and all but flat along those of degree `flat_from` and over."""
    differences = np.diff(np.eye(n), order, axis=0)
    flat = np.linalg.qr(np.vander(np.arange(n), order, increasing=True))[0][
        :, order if flat_from is None else flat_from :
    ]
    return np.linalg.pinv(differences.T @ differences, hermitian=True, rcond=1e-11) + 1e7 * flat @ flat.T


def ar1_covariance(n, rho):
    return rho ** abs(np.subtract.outer(np.arange(n), np.arange(n)))


def matern_covariance(domain, reach):
    return np.linalg.inv(sg.models.matern(domain, reach).precision.toarray())


def through(index, covariance):
    return covariance[np.ix_(index, index)]


def quadrature(laws, count):
    """Evenly spread draws from independent priors."""
    points = stats.qmc.Sobol(len(laws), seed=0).random(count)
    return np.column_stack([law.ppf(column) for law, column in zip(laws.values(), points.T, strict=True)])


def assert_moments(draws, mean, variance, extra=0.0):
    """The mean and the variance are right, to within their own errors and a share `extra` of a deviation."""
    for values, expected in (draws, mean), ((draws - mean) ** 2, variance):
        ess = sg.diagnose(values).ess
        assert ess.min() > LEAST_ESS
        assert np.max(abs(values.mean((0, 1)) - expected) / values.std((0, 1)) / np.sqrt(1 / ess + extra**2)) < ERRORS


def assert_posterior(fit, laws, points, log_weights, means, variances, extra):
    """The posterior is a mixture over `points`, at each of which eta has these means and variances."""
    weights = special.softmax(log_weights)
    for name, values in zip(laws, points.T, strict=True):
        mean = weights @ values
        assert_moments(fit[name], mean, weights @ (values - mean) ** 2, extra)
    mean = weights @ means
    assert_moments(fit.predict().values(), mean, weights @ (variances + (means - mean) ** 2), extra)


HALF, SHARE, REACH = stats.halfnorm(), stats.beta(2, 2), stats.lognorm(0.5, scale=2)
MAP = islands(lattice(6, 6), path(35), path(3), path(2), None, None)
SMALL = islands(path(4), path(2), None)
GRID = sg.Grid((5, 4))
ROWS = 40
_rng = np.random.default_rng(1)
AREA, FEW, TIME, AT = (
    _rng.integers(78, size=ROWS),
    np.arange(ROWS) % 7,
    np.arange(ROWS) // 5,
    _rng.random((ROWS, 2)) * 3,
)
X = np.column_stack([np.ones(ROWS), _rng.normal(size=ROWS)])
PROJECTOR = GRID.projector(AT).toarray()
half, share, reach = priors.HalfNormal(1), priors.Beta(2, 2), priors.LogNormal(np.log(2), 0.5)
MAP_COVARIANCE, SMALL_COVARIANCE = icar_covariance(MAP), icar_covariance(SMALL)
MAINLAND = np.flatnonzero(np.bincount(_labels := sp.csgraph.connected_components(MAP)[1])[_labels] == 36)
LATTICE_COVARIANCE = icar_covariance(lattice(6, 6), scaled=False)
STRIP = np.arange(ROWS) % 36

# Terms, the priors of their hyperparameters, and the covariance of the predictor given those.
CASES = {
    "ridge and iid": (
        {"b": terms.Fixed(X, sd=half), "u": terms.IID(tau=priors.Gamma(3, rate=2), index=FEW)},
        {"b.sd": HALF, "u.tau": stats.gamma(3, scale=0.5)},
        lambda sd, tau: sd**2 * X @ X.T + through(FEW, np.eye(7)) / tau,
    ),
    "bym2 with islands": (
        {"b": terms.Fixed(X, sd=[2, 0.5]), "u": terms.BYM2(MAP, half, share, index=AREA)},
        {"u.sd": HALF, "u.mixing": SHARE},
        lambda sd, mix: X * [4, 0.25] @ X.T + sd**2 * through(AREA, mix * MAP_COVARIANCE + (1 - mix) * np.eye(78)),
    ),
    "icar with an unseen component, beside a walk": (
        {"u": terms.ICAR(MAP, half, index=MAINLAND[STRIP]), "t": terms.RandomWalk(sd=half, centred=True, index=TIME)},
        {"u.sd": HALF, "t.sd": HALF},
        lambda a, b: a**2 * through(MAINLAND[STRIP], MAP_COVARIANCE) + b**2 * through(TIME, walk_covariance(8, 1)),
    ),
    "icar with an intercept": (
        {"b": terms.Fixed(X[:, 0], sd=1), "u": terms.ICAR(lattice(6, 6), half, scaled=False, index=STRIP)},
        {"u.sd": HALF},
        lambda sd: 1 + sd**2 * through(STRIP, LATTICE_COVARIANCE),
    ),
    "car": (
        {"u": terms.CAR(SMALL, priors.Uniform(0, 1), priors.Gamma(3, rate=2), index=FEW)},
        {"u.alpha": stats.uniform(), "u.tau": stats.gamma(3, scale=0.5)},
        lambda alpha, tau: through(FEW, car_covariance(SMALL, alpha)) / tau,
    ),
    "ar1": (
        {"u": terms.AR1(rho=priors.Uniform(-0.9, 0.9), sd=half)},
        {"u.rho": stats.uniform(-0.9, 1.8), "u.sd": HALF},
        lambda rho, sd: sd**2 * ar1_covariance(ROWS, rho),
    ),
    "matern": (
        {"u": terms.Matern(GRID, reach, half, at=AT)},
        {"u.range": REACH, "u.sd": HALF},
        lambda reach, sd: sd**2 * PROJECTOR @ matern_covariance(GRID, reach) @ PROJECTOR.T,
    ),
    "ar1 by matern": (
        {"u": terms.SpaceTime(terms.AR1(rho=share, index=TIME), terms.Matern(GRID, reach, 0.7, at=AT))},
        {"u.rho": SHARE, "u.range": REACH},
        lambda rho, reach: (
            0.49 * through(TIME, ar1_covariance(8, rho)) * (PROJECTOR @ matern_covariance(GRID, reach) @ PROJECTOR.T)
        ),
    ),
    "ar1 by icar": (
        {"u": terms.SpaceTime(terms.AR1(rho=share, index=TIME // 3), terms.ICAR(MAP, half, index=AREA))},
        {"u.rho": SHARE, "u.sd": HALF},
        lambda rho, sd: sd**2 * through(TIME // 3, ar1_covariance(3, rho)) * through(AREA, MAP_COVARIANCE),
    ),
    "iid by a large icar": (
        {"u": terms.SpaceTime(terms.IID(index=TIME), terms.ICAR(lattice(6, 6), half, scaled=False, index=STRIP))},
        {"u.sd": HALF},
        lambda sd: sd**2 * through(TIME, np.eye(8)) * through(STRIP, LATTICE_COVARIANCE),
    ),
    "walk by icar": (
        {"u": terms.SpaceTime(terms.RandomWalk(order=2, sd=0.5, index=TIME), terms.ICAR(SMALL, half, index=FEW))},
        {"u.sd": HALF},
        lambda sd: sd**2 / 4 * through(TIME, walk_covariance(8, 2)) * through(FEW, SMALL_COVARIANCE),
    ),
}
FLAT_CASES = {
    "free walk": (
        {"t": terms.RandomWalk(order=2, sd=half, index=TIME)},
        {"t.sd": HALF},
        lambda sd: through(TIME, sd**2 * walk_covariance(8, 2) + walk_covariance(8, 2, 0) - walk_covariance(8, 2)),
    ),
    "walk with an intercept": (
        {"b": terms.Fixed(X, sd=0.3), "t": terms.RandomWalk(order=2, sd=half, index=TIME)},
        {"t.sd": HALF},
        lambda sd: 0.09 * X @ X.T + through(TIME, (sd**2 - 1) * walk_covariance(8, 2) + walk_covariance(8, 2, 1)),
    ),
}
WITHOUT_A_FACTOR = ["bym2 with islands", "icar with an unseen component, beside a walk", "walk with an intercept"]


@pytest.mark.parametrize(
    ("case", "method"),
    [(case, "auto") for case in CASES | FLAT_CASES] + [(case, "multigrid") for case in WITHOUT_A_FACTOR],
)
def test_a_normal_fit_matches_quadrature(case, method):
    given, laws, covariance = (CASES | FLAT_CASES)[case]
    laws = laws | {"likelihood.sd": stats.lognorm(0.3)}
    y = np.random.default_rng(2).normal(size=ROWS) + np.sin(TIME) + 0.5 * np.cos(FEW) + 0.5
    y[[3, 17]] = np.nan
    seen, points, found = ~np.isnan(y), quadrature(laws, 1024), []
    for *values, noise in points:
        prior = covariance(*values)
        root = np.linalg.cholesky(prior[np.ix_(seen, seen)] + noise**2 * np.eye(seen.sum()))
        white, gain = np.split(np.linalg.solve(root, np.column_stack([y[seen], prior[seen]])), [1], axis=1)
        log_weight = -np.log(root.diagonal()).sum() - (white**2).sum() / 2
        found.append((log_weight, white[:, 0] @ gain, prior.diagonal() - (gain**2).sum(0)))
    fit = sg.fit(likelihoods.Normal(y, priors.LogNormal(0, 0.3)), given, **RUNS[method])
    assert fit.method == ("marginal" if method == "auto" else "alternating")
    assert_posterior(fit, laws, points, *map(np.array, zip(*found, strict=True)), extra=0.02)


def _sparse_rows(values):
    """Few enough observations that draws from the prior can be weighted by their likelihood."""
    y = np.full(ROWS, np.nan)
    y[[0, 8, 16, 25, 39]] = values
    return y


COUNTS, SCORES = _sparse_rows([0, 2, 1, 0, 3]), _sparse_rows([0.2, -0.5, 4.0, 0.1, 1.0])
SEEN = ~np.isnan(COUNTS)
# A likelihood, the priors of its parameters, and its log density given those.
FAMILIES = {
    "poisson": (
        likelihoods.Poisson(COUNTS, 1.5),
        {},
        lambda eta: stats.poisson.logpmf(COUNTS[SEEN], 1.5 * np.exp(eta)),
    ),
    "binomial": (
        likelihoods.Binomial(COUNTS, 3),
        {},
        lambda eta: stats.binom.logpmf(COUNTS[SEEN], 3, special.expit(eta)),
    ),
    "negative binomial": (
        likelihoods.NegativeBinomial(COUNTS, dispersion=priors.Gamma(2, rate=1)),
        {"likelihood.dispersion": stats.gamma(2)},
        lambda eta, size: stats.nbinom.logpmf(COUNTS[SEEN], size, size / (size + np.exp(eta))),
    ),
    "student": (
        likelihoods.StudentT(SCORES, df=priors.Uniform(2, 8), scale=priors.LogNormal(0, 0.3)),
        {"likelihood.df": stats.uniform(2, 6), "likelihood.scale": stats.lognorm(0.3)},
        lambda eta, df, scale: stats.t.logpdf(SCORES[SEEN], df, eta, scale),
    ),
    "custom": (
        likelihoods.Custom(
            lambda eta: (-np.log(np.cosh(SCORES - eta))[:, SEEN].sum(1), np.nan_to_num(np.tanh(SCORES - eta))),
            batched=True,
        ),
        {},
        lambda eta: -np.log(np.cosh(SCORES[SEEN] - eta)),
    ),
}


@pytest.mark.parametrize(
    ("case", "family", "method"),
    [(case, list(FAMILIES)[k % len(FAMILIES)], "auto") for k, case in enumerate(CASES)]
    + [("bym2 with islands", "poisson", "multigrid"), ("ridge and iid", "student", "multigrid")],
)
def test_another_fit_matches_importance_sampling(case, family, method):
    (given, laws, covariance), (likelihood, own, log_density) = CASES[case], FAMILIES[family]
    rng, points, repeats, etas = np.random.default_rng(3), quadrature(laws | own, 512), 150, []
    for values in points[:, : len(laws)]:
        variances, axes = np.linalg.eigh(covariance(*values))
        etas.append(rng.normal(size=(repeats, ROWS)) * np.sqrt(abs(variances)) @ axes.T)
    etas, points = np.concatenate(etas), points.repeat(repeats, axis=0)
    log_weights = log_density(etas[:, SEEN], *points.T[len(laws) :, :, None]).sum(1)
    extra = np.sqrt(np.sum(special.softmax(log_weights) ** 2))
    assert extra < 0.03
    fit = sg.fit(likelihood, given, **RUNS[method])
    assert_posterior(fit, laws | own, points, log_weights, etas, 0, extra=2 * extra)


def rippled(ripple):
    time = np.arange(120)
    return 3 * np.sin(time / 20) + ripple * np.sin(time / 1.5) + 0.3 * np.random.default_rng(0).normal(size=120)


def test_without_a_factor_two_peaks_that_matter_are_refused():
    with pytest.raises(sg.ConvergenceError, match="two explanations"):
        sg.fit(likelihoods.Normal(rippled(0.55)), {"u": terms.RandomWalk(order=2)}, **RUNS["multigrid"])


def test_without_a_factor_a_scale_mixes_however_few_nodes_are_seen():
    seen = np.arange(0, 3000, 100)
    likelihood, given = likelihoods.Normal(np.sin(seen), 0.01), {"u": terms.IID(3000, half, index=seen)}
    fit = sg.fit(likelihood, given, **RUNS["multigrid"] | {"draws": 500})
    assert fit.ess["u.sd"] > 25


@pytest.mark.parametrize(("ripple", "method"), [(0.5, "auto"), (0.6, "auto"), (1.5, "auto"), (1.5, "multigrid")])
def test_a_fit_weighs_a_smooth_explanation_against_a_rough_one(ripple, method):
    """A ripple on a slow wave is either noise or signal. The second peak holds 9%, 96% and all of the mass."""
    y = rippled(ripple)
    fit = sg.fit(likelihoods.Normal(y), {"u": terms.RandomWalk(order=2)}, draws=3000, rng=1, method=method)
    spectrum, axes = np.linalg.svd(np.diff(np.eye(120), 2, axis=0), full_matrices=False)[1:]
    grids = {"u.sd": np.geomspace(1e-3, 3, 120)[:, None], "likelihood.sd": np.geomspace(0.02, 3, 150)[None]}
    variances = (grids["u.sd"][..., None] / spectrum) ** 2 + grids["likelihood.sd"][..., None] ** 2
    log_weights = -(np.log(variances) + (axes @ y) ** 2 / variances).sum(-1) / 2
    for name, sd in grids.items():
        bound = float(fit.priors[name].removeprefix("PC(").partition(",")[0])
        log_weights += np.log(0.05) * sd / bound + np.log(sd)
    weights = special.softmax(log_weights)
    for name, sd in grids.items():
        mean = np.sum(weights * np.log(sd))
        assert_moments(np.log(fit[name]), mean, np.sum(weights * (np.log(sd) - mean) ** 2), extra=0.02)


def test_large_factors_give_the_exact_marginal():
    """Columns this long take the supernodal route."""
    rng, size = np.random.default_rng(4), 150
    design = rng.normal(size=(200, size)) / np.sqrt(size)
    y = design @ rng.normal(size=size) + rng.normal(size=200)
    spectrum, axes = np.linalg.eigh(design @ design.T)
    sd = np.linspace(0.01, 3, 600)
    variances = np.outer(sd**2, spectrum) + 1
    weights = special.softmax(-(np.log(variances) + (y @ axes) ** 2 / variances).sum(1) / 2 - sd**2 / 2)
    custom = likelihoods.Custom(lambda eta: (-np.sum((y - eta) ** 2) / 2, y - eta))
    for likelihood in likelihoods.Normal(y, 1), custom:
        fit = sg.fit(likelihood, {"b": terms.Fixed(design, half)}, draws=800, chains=2, rng=1)
        assert_moments(fit["b.sd"], weights @ sd, weights @ sd**2 - (weights @ sd) ** 2)


@pytest.mark.parametrize(
    ("term", "name", "law"),
    [
        (terms.IID(3, priors.HalfCauchy(2)), "sd", stats.halfcauchy(scale=2)),
        (terms.IID(3, priors.Exponential(2)), "sd", stats.expon(scale=0.5)),
        (terms.IID(3, priors.InverseGamma(3, scale=2)), "sd", stats.invgamma(3, scale=2)),
        (terms.IID(3, priors.Normal(1, 2)), "sd", stats.truncnorm(-0.5, np.inf, 1, 2)),
        (terms.IID(3, priors.PC(2, 0.1)), "sd", stats.expon(scale=2 / np.log(10))),
        (terms.IID(3, tau=priors.PC(2, 0.1)), "sd", stats.expon(scale=2 / np.log(10))),
        (terms.AR1(3, priors.Normal(0, 0.5), 1), "rho", stats.truncnorm(-2, 2, 0, 0.5)),
        (terms.Matern(sg.Grid(3), priors.PC(0.1, 0.5), 1), "range", stats.invweibull(0.5, scale=0.1 * np.log(2) ** 2)),
    ],
)
def test_with_no_data_a_hyperparameter_keeps_its_prior(term, name, law):
    fit = sg.fit(likelihoods.Normal(np.full(3, np.nan), 1), {"u": term}, rng=1)
    assert_moments(law.cdf(fit[f"u.{name}"]), 1 / 2, 1 / 12)


def test_pc_priors_on_bounded_hyperparameters_hold_their_stated_mass():
    nothing = likelihoods.Normal(np.full(78, np.nan), 1)
    given = {"u": terms.BYM2(MAP, 1, priors.PC(0.5, 2 / 3)), "t": terms.AR1(rho=priors.PC(0.6, 0.2), sd=1)}
    fit = sg.fit(nothing, given, draws=3000, rng=1)
    assert_moments(1.0 * (abs(fit["t.rho"]) > 0.6), 0.2, 0.16)
    spectrum = np.linalg.eigvalsh(MAP_COVARIANCE)[4:] - 1

    def distance(mixing):
        return np.sqrt(np.sum(np.multiply.outer(mixing, spectrum) - np.log1p(np.multiply.outer(mixing, spectrum)), -1))

    rates = np.linspace(-1, 1, 2000)
    rate = rates[np.argmin(abs(np.expm1(-rates * distance(0.5)) / np.expm1(-rates * distance(1)) - 2 / 3))]
    assert_moments(np.expm1(-rate * distance(fit["u.mixing"])) / np.expm1(-rate * distance(1)), 1 / 2, 1 / 12)


def _assert_published(data, reference, found):
    with (data / "graphs/reference_posteriors.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["reference"] == reference]
    assert {row["variable"] for row in rows} == found.keys()
    for row in rows:
        draws, sd = found[row["variable"]], float(row["sd"])
        error = np.sqrt(1 / sg.diagnose(draws).ess + 1 / float(row["ess"]))
        rounding = 0.5 * 10.0 ** -len(row["mean"].partition(".")[2])
        assert error < 0.1
        assert abs(draws.mean() - float(row["mean"])) < 4 * error * sd + rounding, row
        assert abs(draws.std() / sd - 1) < 2 * error * np.sqrt(stats.kurtosis(draws, None) + 2) + 0.01, row


def _counts(data, name):
    return np.loadtxt(data / f"graphs/{name}.csv", delimiter=",", skiprows=1).T[1:]


def test_scottish_lip_cancer_matches_stan(data):
    (y, expected, farming), graph = (
        _counts(data, "scotland_lip"),
        sg.read_graph(data / "graphs/scotland_connected.graph"),
    )
    counts, beta = likelihoods.Poisson(y, expected), terms.Fixed(np.column_stack([np.ones(56), farming / 10]), sd=5)

    def common(fit):
        mu = expected[4] * np.exp(fit.predict().values()[..., 4])
        return {"beta0": fit["beta"][..., 0], "beta1": fit["beta"][..., 1], "mu[5]": mu}

    phi = terms.ICAR(graph, tau=priors.Gamma(1, rate=1), scaled=False)
    fit = sg.fit(counts, {"beta": beta, "phi": phi, "theta": terms.IID(tau=priors.Gamma(3.2761, rate=1.81))}, rng=1)
    found = common(fit)
    for name in "phi", "theta":
        found |= {f"sigma_{name}": fit[f"{name}.sd"], f"tau_{name}": fit[f"{name}.tau"]}
        found[f"{name}[5]"] = fit[name][..., 4] / fit[f"{name}.sd"]
    _assert_published(data, "R2", found)

    fit = sg.fit(counts, {"beta": beta, "u": terms.BYM2(graph, priors.HalfNormal(5), priors.Beta(0.5, 0.5))}, rng=1)
    sigma, rho, structured = fit["u.sd"], fit["u.mixing"], fit["u.structured"][..., 4]
    phi, theta = structured / sigma / np.sqrt(rho / 0.48532), (fit["u"][..., 4] - structured) / sigma / np.sqrt(1 - rho)
    _assert_published(data, "R3", common(fit) | {"sigma": sigma, "rho": rho, "phi[5]": phi, "theta[5]": theta})

    beta = terms.Fixed(np.column_stack([np.ones(56), stats.zscore(farming, ddof=1)]), sd=1)
    graph = sg.read_graph(data / "graphs/scotland_carstan.graph")
    fit = sg.fit(counts, {"beta": beta, "u": terms.CAR(graph, priors.Uniform(0, 1), priors.Gamma(2, rate=2))}, rng=1)
    found = {
        "beta[1]": fit["beta"][..., 0],
        "beta[2]": fit["beta"][..., 1],
        "tau": fit["u.tau"],
        "alpha": fit["u.alpha"],
    }
    _assert_published(data, "R5", found)


def test_new_york_traffic_matches_stan(data):
    (y, population), graph = _counts(data, "nyc_traffic"), sg.read_graph(data / "graphs/nyc.graph")
    given = {"beta": terms.Fixed(np.ones(len(y)), sd=1), "u": terms.BYM2(graph, half, priors.Beta(0.5, 0.5))}
    fit = sg.fit(likelihoods.Poisson(y, population), given, rng=1)
    found = {"beta0": fit["beta"][..., 0], "rho": fit["u.mixing"], "sigma": fit["u.sd"]}
    for tract in 1, 2, 3, 500, 1000, 1500, 1900:
        found[f"mu[{tract}]"] = population[tract - 1] * np.exp(found["beta0"] + fit["u"][..., tract - 1])
    _assert_published(data, "R6", found)
