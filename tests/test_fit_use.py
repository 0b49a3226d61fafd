"""What users do with a fit: defaults, predictions, ArviZ, pickles, and mistakes."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats

import splitgauss as sg
from splitgauss import likelihoods, priors, terms

RNG = np.random.default_rng(0)
GRID, AT = sg.Grid((18, 18), 1 / 17), RNG.random((120, 2))
X = np.column_stack([np.ones(120), RNG.normal(size=120)])
SITE = RNG.choice(["north", "east", "south"], 120)
Y = X @ [3, 1] + np.sin(4 * AT[:, 0]) + 0.3 * RNG.normal(size=120)
Y[5] = np.nan
RING = sp.csr_array(np.roll(np.eye(6), 1, axis=1))
COUNTS = likelihoods.Poisson([3, 0, 7, 2, 1, 4])


def model(scale=1.0):
    grid = sg.Grid(GRID.shape, scale / 17)
    return {"b": terms.Fixed(X), "f": terms.Matern(grid, at=scale * AT), "site": terms.IID(sd=0.1 * scale, index=SITE)}


@pytest.fixture(scope="module")
def fit():
    return sg.fit(likelihoods.Normal(Y), model(), draws=250, rng=1)


def test_draws_come_by_name_and_the_table_shows_the_defaults(fit):
    shapes = {"b": (2,), "f": (324,), "site": (3,), "likelihood.sd": (), "f.range": (), "f.sd": ()}
    assert {name: draws.shape for name, draws in fit.items()} == {
        name: (4, 250, *each) for name, each in shapes.items()
    }
    np.testing.assert_allclose(fit["f.tau"], fit["f.sd"] ** -2)
    assert (fit["site.sd"] == 0.1).all()
    assert fit.mean["likelihood.sd"] == pytest.approx(0.3, abs=0.08)
    assert fit.rhat["b"].max() < 1.02
    assert fit.priors["f.range"] == "PC(0.028, 0.05)"
    assert "PC(0.028, 0.05)  (default)" in str(fit)
    assert f"{fit.mean['b'][1]:.4f}" in str(fit)
    with pytest.raises(KeyError, match=r"only b, f"):
        fit["beta"]


def test_defaults_follow_the_units_of_data_and_domain(fit):
    other = sg.fit(likelihoods.Normal(1e6 * Y), model(1e6), draws=250, rng=1)
    for name in "b", "f.range", "f.sd", "likelihood.sd":
        assert np.all(abs(np.median(other[name] / 1e6, (0, 1)) - np.median(fit[name], (0, 1))) < 0.3 * fit.sd[name])


def test_data_far_from_zero_lose_nothing():
    year = 2000 + np.arange(40.0)
    y = 1e7 + 0.5 * (year - 2000) + np.random.default_rng(1).normal(size=40)
    found = sg.fit(likelihoods.Normal(y), {"b": terms.Fixed(np.column_stack([np.ones(40), year]))}, rng=1)
    line = stats.linregress(year, y)
    assert found.mean["b"][1] == pytest.approx(line.slope, abs=0.1 * line.stderr)
    assert found.sd["b"][1] == pytest.approx(line.stderr, rel=0.1)


@pytest.mark.parametrize(("order", "level", "slope"), [(1, 1e6, 0), (2, 300, 1), (2, 1e6, 10)])
def test_a_stiff_walk_is_the_same_at_any_level_and_trend(order, level, slope):
    noise, line = 0.3 * np.random.default_rng(1).normal(size=100), level + slope * np.arange(100.0)
    given = {"u": terms.RandomWalk(order=order, sd=priors.HalfNormal(0.1))}
    near, far = (sg.fit(likelihoods.Normal(y, priors.HalfNormal(1)), given, rng=1) for y in (noise, line + noise))
    assert far.mean["u.sd"] == pytest.approx(near.mean["u.sd"], abs=0.2 * near.sd["u.sd"])
    assert np.max(abs(far.mean["u"] - line - near.mean["u"]) / near.sd["u"]) < 0.2


def test_predictions_summarise_the_draws(fit):
    places, rows = RNG.random((70, 2)), X[:70]
    found = fit.predict({"f": places, "b": rows, "site": ["south"] * 70}, above=[0, 1], offset=2)
    values = 2 + fit["f"] @ GRID.projector(places).toarray().T + fit["b"] @ rows.T + fit["site"][..., 2:]
    np.testing.assert_allclose(found.values(), values, atol=1e-12)
    np.testing.assert_allclose(found.mean, values.mean((0, 1)), atol=1e-12)
    np.testing.assert_allclose(found.sd, values.std((0, 1), ddof=1))
    np.testing.assert_allclose(found.quantile([0.1, 0.9]), np.quantile(values, [0.1, 0.9], axis=(0, 1)))
    np.testing.assert_allclose(found.exceedance, [(values > level).mean((0, 1)) for level in (0, 1)])
    assert 0.7 < np.median(found.sd_error / found.sd) * np.sqrt(2000) < 2
    with pytest.raises(sg.InputError, match="no term 'g'"):
        fit.predict({"g": places})
    with pytest.raises(sg.InputError, match="70 places, and another at 3"):
        fit.predict({"f": places, "b": rows[:3]})
    with pytest.raises(sg.InputError, match="'west' is not among"):
        fit.predict({"site": ["west"]})


def test_the_columns_of_a_data_frame_are_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame({"one": 1.0, "x": X[:, 1]})
    found = sg.fit(likelihoods.Normal(Y), {"b": terms.Fixed(frame)}, draws=50, rng=1)
    shuffled = frame.assign(note="spare")[["x", "note", "one"]]
    np.testing.assert_array_equal(found.predict({"b": shuffled}).mean, found.predict().mean)
    assert "b[one] " in str(found)
    with pytest.raises(sg.InputError, match="no column 'x'"):
        found.predict({"b": frame.rename(columns={"x": "z"})})


def test_many_covariates_are_fitted_and_predicted():
    rows = RNG.normal(size=(300, 12))
    y = rows @ np.arange(12) + RNG.normal(size=300)
    found = sg.fit(likelihoods.Normal(y, 1), {"b": terms.Fixed(rows, 10)}, draws=250, rng=1)
    mean = np.linalg.solve(rows.T @ rows + np.eye(12) / 100, rows.T @ y)
    assert np.max(abs(found.mean["b"] - mean) / found.sd["b"]) < 0.15
    np.testing.assert_allclose(found.predict().values(), found["b"] @ rows.T, atol=1e-11)
    np.testing.assert_allclose(found.predict().sd, (found["b"] @ rows.T).std((0, 1), ddof=1))


def test_known_parameters_of_the_likelihood_can_be_looked_up():
    def fitted(likelihood):
        return sg.fit(likelihood, {"b": terms.Fixed(X)}, draws=20, rng=1)

    assert (fitted(likelihoods.Normal(Y, 0.3))["likelihood.sd"] == 0.3).all()
    assert (fitted(likelihoods.StudentT(Y))["likelihood.df"] == 4).all()
    assert "likelihood.sd" not in fitted(likelihoods.Normal(Y, 1 + AT[:, 0]))


@pytest.mark.parametrize(
    ("likelihood", "term"),
    [
        (likelihoods.Poisson(np.zeros(12)), terms.RandomWalk()),
        (likelihoods.NegativeBinomial(3 * np.eye(12)[0]), terms.RandomWalk(order=2)),
        (likelihoods.Binomial(np.arange(12) > 5), terms.RandomWalk(order=2)),
        (likelihoods.Custom(lambda eta: (-np.exp(eta).sum(), -np.exp(eta))), terms.RandomWalk(12)),
        (likelihoods.Normal(np.arange(12)), terms.RandomWalk(order=2)),
        (likelihoods.Normal(np.arange(12) // 3), terms.IID(index=np.arange(12) // 3)),
    ],
)
def test_an_improper_posterior_is_refused(likelihood, term):
    with pytest.raises(sg.NotPositiveDefiniteError, match="improper"):
        sg.fit(likelihood, {"u": term}, draws=50, rng=1)


def test_one_count_bounds_a_walk():
    found = sg.fit(likelihoods.Poisson(3 * np.eye(12)[4]), {"u": terms.RandomWalk(order=2, sd=0.01)}, rng=1)
    assert np.exp(found["u"]).sum(-1).mean() == pytest.approx(3, abs=0.2)


def test_space_time_draws_have_both_axes_and_forecast():
    term = terms.SpaceTime(terms.AR1(4), terms.ICAR(RING))
    y = np.r_[RNG.poisson(4, 18), np.full(6, np.nan)]
    found = sg.fit(likelihoods.Poisson(y, 4), {"u": term}, draws=200, rng=1)
    assert found["u"].shape == (4, 200, 4, 6)
    np.testing.assert_allclose(found["u"].sum(-1), 0, atol=1e-12)
    np.testing.assert_allclose(found.predict({"u": (3, range(6))}).mean, found.mean["u"][3])


def test_arviz_gets_names_coordinates_and_the_log_likelihood(fit):
    arviz = pytest.importorskip("arviz")
    data, seen = fit.to_arviz(), ~np.isnan(Y)
    assert list(data.posterior["site_dim"].values) == ["east", "north", "south"]
    np.testing.assert_array_equal(data.posterior["f.range"], fit["f.range"])
    expected = stats.norm.logpdf(Y, fit.predict().values(), fit["likelihood.sd"][..., None])[..., seen]
    np.testing.assert_allclose(data.log_likelihood["y"], expected)
    assert len(arviz.summary(data, var_names=["b", "f.sd"])) == 3


def test_large_terms_keep_spaced_draws_when_memory_is_short(fit):
    short = sg.fit(likelihoods.Normal(Y), model(), draws=250, rng=1, memory=8 * 324 * 4 * 100)
    np.testing.assert_array_equal(short["f"], fit["f"][:, ::3])
    np.testing.assert_array_equal(short["b"], fit["b"])
    np.testing.assert_array_equal(short.log_likelihood(), fit.log_likelihood()[:, ::3])
    assert "f keeps one draw in 3" in str(short)


def test_a_pickled_fit_predicts_the_same(fit):
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy) == str(fit)
    np.testing.assert_array_equal(copy.predict({"f": AT}).sd, fit.predict({"f": AT}).sd)


@pytest.mark.parametrize("method", ["auto", "multigrid"])
def test_threads_change_no_bit(method):
    options = {"draws": 10, "chains": 6, "rng": 3, "warmup": 20, "method": method}
    one, two = (sg.fit(COUNTS, {"u": terms.BYM2(RING)}, threads=threads, **options) for threads in (1, 2))
    np.testing.assert_array_equal(one["u"], two["u"])
    assert len(np.unique(one["u.sd"].mean(1))) == 6


def test_thousands_of_islands_each_sum_to_zero():
    graph = sp.kron(sp.eye_array(3000), sp.csr_array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]))
    y = 0.5 * sg.models.icar(graph).sample(rng=1) + 0.3 * RNG.normal(size=9000)
    found = sg.fit(likelihoods.Normal(y), {"u": terms.ICAR(graph)}, draws=50, rng=1)
    np.testing.assert_allclose(found["u"].reshape(-1, 3).sum(1), 0, atol=1e-12)
    assert found.mean["u.sd"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("mixing", [0, 1])
def test_a_pure_bym2_is_one_of_its_parts(mixing):
    found = sg.fit(COUNTS, {"u": terms.BYM2(RING, 1, mixing)}, draws=50, rng=1)
    np.testing.assert_array_equal(found["u.structured"], mixing * found["u"])


def test_chains_that_have_not_mixed_are_reported():
    y = np.random.default_rng(1).standard_cauchy(500)
    with pytest.warns(RuntimeWarning, match="have not mixed"):
        sg.fit(likelihoods.StudentT(y, 1, 0.01), {"a": terms.IID()}, draws=100, warmup=0, rng=1)


def test_an_error_in_a_custom_likelihood_comes_out_unchanged():
    with pytest.raises(ZeroDivisionError):
        sg.fit(likelihoods.Custom(lambda _: 1 / 0), {"u": terms.IID(3)})


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({}, {}, "at least one term"),
        ({"u": 3}, {}, "term 'u' must be one of splitgauss.terms"),
        ({"a.b": terms.IID()}, {}, "has no dot"),
        ({"u": terms.IID(4)}, {}, "has 4 values, and there are 6 observations; give index="),
        ({"u": terms.IID(2, index=[0, 1, 2, 0, 0, 0])}, {}, "term 'u': entry 2 of the index is 2"),
        ({"u": terms.IID(index=[0, -1, 0, 0, 0, 0])}, {}, "entry 1 of the index is -1"),
        ({"u": terms.IID(index=[0.5] * 6)}, {}, "no node's number"),
        ({"u": terms.RandomWalk(index=range(2000, 2006))}, {}, "runs from 2000 to 2005.*subtract 2000"),
        ({"u": terms.ICAR(RING, index=np.arange(6) > 2)}, {}, "holds True and False"),
        ({"u": terms.IID(index=[0, 1])}, {}, "given for 2 observations, and there are 6"),
        ({"u": terms.IID(sd=1, tau=1)}, {}, "sd or tau, not both"),
        ({"u": terms.IID(sd=-1)}, {}, "u.sd must be positive"),
        ({"u": terms.IID(sd="wide")}, {}, "sd must be a number, one of splitgauss.priors"),
        ({"u": terms.Fixed([1, 2, np.nan, 4, 5, 6])}, {}, r"entry \(2, 0\) of the design"),
        ({"u": terms.Fixed(np.ones(6), sd=np.inf)}, {}, "positive and finite"),
        ({"u": terms.CAR(RING, alpha=1)}, {}, "u.alpha must be between -1 and 1"),
        ({"u": terms.BYM2(RING, mixing=priors.Uniform(0, 2))}, {}, "reaches outside"),
        ({"u": terms.Matern(GRID, at=AT[:6] + 1)}, {}, "term 'u': .*outside"),
        ({"a": terms.RandomWalk(order=2), "b": terms.RandomWalk(order=2)}, {}, "improper"),
        ({"u": terms.Matern(GRID, at=AT[:6])}, {"method": "multigrid"}, "u.range .* only with a Cholesky factor"),
        ({"u": terms.IID()}, {"offset": [1, 2]}, "offset has length 2"),
        ({"u": terms.IID()}, {"draws": 0}, "draws must be from 1"),
    ],
)
def test_mistakes_are_named(given, options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.fit(COUNTS, given, **options)


def test_a_transposed_offset_is_refused():
    with pytest.raises(sg.InputError, match="shape"):
        sg.fit(likelihoods.Poisson(np.ones((2, 3))), {"u": terms.IID()}, offset=np.zeros((3, 2)))


def test_priors_check_their_numbers():
    with pytest.raises(sg.InputError, match="sd of a HalfNormal prior must be positive"):
        priors.HalfNormal(0)
    with pytest.raises(sg.InputError, match="low < high"):
        priors.Uniform(1, 1)
    with pytest.raises(TypeError):
        priors.Gamma(2, 2)


@pytest.mark.parametrize("script", [["examples/disease_map.py"], ["benchmarks/calibration.py", "--runs", "50"]])
def test_the_scripts_run(script):
    path, *arguments = script
    subprocess.run([sys.executable, Path(__file__).parent.parent / path, *arguments], check=True)
