"""Published figures, and those given with the public tables."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mammokit import api
from mammokit.stats import delong, risk_calibration
from mammokit.stats.bootstrap import Design
from mammokit.stats.survival import FollowUp, kaplan_meier
from mammokit.stats.yearly import Year, benefit

NYU = {
    "AI_GMIC_top5_POM": 0.881174,
    "AI_GMIC_top1_POM": 0.856655,
    "AI_GLAM_POM": 0.853244,
    "AI_DMVCNN_POM": 0.778754,
    "AI_frcnn_POM": 0.714488,
    "AI_end2end_inbreast_POM": 0.585991,
    "AI_end2end_ddsm_POM": 0.454047,
}
ASAH = {
    "wfns": (0.823678861788618, 0.00146991470882363),
    "ndka": (0.611957994579946, 0.0031908105493913),
    "s100b": (0.731368563685637, 0.00266868245717244),
}
MODELS = ("risk_", "pgr_")


def six_places(expected):
    return approx(expected, abs=1e-6)


def overall(result, metric):
    rows = result.metrics.query("factor == 'overall' and metric == @metric")
    return rows.set_index("model")


def test_nyu_models_and_readers(data, tmp_path):
    readers = [f"Reader{n:02}_POM" for n in range(1, 15)]
    options = {"label": "label", "patient": "case_ID", "resamples": 20, "out": tmp_path / "out"}
    table = data / "tables/nyu-reader-study/results.csv"
    found = overall(api.audit(table, score=[*NYU, *readers], **options), "auc")
    assert (found["n"] == 1440).all() and (found["n_positive"] == 61).all()
    assert found["estimate"][list(NYU)].to_dict() == six_places(NYU)
    aucs = found["estimate"][readers]
    assert (aucs.idxmin(), aucs.idxmax()) == ("Reader05_POM", "Reader13_POM")
    assert (aucs.min(), aucs.max()) == six_places((0.704550, 0.859794))
    merged = overall(api.audit(table, score=readers[:1], unit="case_ID", **options), "auc")
    assert merged[["n", "n_positive"]].to_numpy().tolist() == [[720, 60]]


@pytest.fixture(scope="module")
def asah(data):
    table = pd.read_csv(data / "tables/asah/aSAH.csv")
    return table.assign(poor=table.pop("outcome") == "Poor")


def test_asah_areas_and_delongs_tests(asah, tmp_path):
    result = api.audit(asah, score=list(ASAH), label="poor", resamples=20, out=tmp_path / "out")
    areas = {marker: area for marker, (area, _) in ASAH.items()}
    assert overall(result, "auc")["estimate"].to_dict() == approx(areas, rel=1e-12)
    tests = result.comparisons.query("metric == 'auc'").set_index(["a", "b"])
    for pair, expected in {
        ("wfns", "s100b"): (2.20898359144091, 0.0271757822291882),
        ("wfns", "ndka"): (2.79777591868904, 0.00514557970691098),
        ("ndka", "s100b"): (-1.39077002573558, 0.164295175223054),
    }.items():
        assert tuple(tests.loc[pair, ["z_delong", "p_delong"]]) == approx(expected, rel=1e-10)


@pytest.mark.parametrize("marker", ASAH)
def test_asah_variances(asah, marker):
    poor, design = asah["poor"].to_numpy(), Design.independent(len(asah))
    placed = delong.placements(poor, asah[marker].to_numpy(float), design)
    assert delong.variance(poor, placed, design) == approx(ASAH[marker][1], rel=1e-12)


@pytest.fixture(scope="module")
def gbsg(data):
    folder = data / "tables/gbsg-rotterdam"
    extended = pd.read_csv(folder / "gbsg-predictions-pgr.csv").drop(columns=["time", "event"])
    extended.columns = extended.columns.str.replace("risk_", "pgr_")
    return pd.read_csv(folder / "gbsg-predictions.csv").merge(extended, on="pid")


@pytest.fixture(scope="module")
def audits(gbsg, tmp_path_factory):
    options = {"risk": MODELS, "time": "time", "event": "event", "patient": "pid", "resamples": 200}
    out = tmp_path_factory.mktemp("gbsg")
    return {p: api.audit(gbsg, threshold=p, out=out / str(p), **options) for p in (0.23, 0.5)}


@pytest.mark.parametrize(
    ("threshold", "metric", "column", "expected"),
    [
        (0.23, "c_harrell", "estimate", (0.652401, 0.674578)),
        (0.23, "c_uno", "estimate", (0.635371, 0.656984)),
        (0.23, "oe_ratio", "estimate", (1.0173902, 0.993787)),
        (0.23, "calibration_slope", "estimate", (1.0562040, 1.143748)),
        (0.23, "calibration_slope", "lower", (0.8158872, 0.916367)),
        (0.23, "calibration_slope", "upper", (1.2965207, 1.371128)),
        (0.23, "ici", "estimate", (0.030129, 0.024799)),
        (0.23, "net_benefit", "estimate", (0.3615002, 0.359477)),
        (0.5, "net_benefit", "estimate", (0.131740, 0.140227)),
    ],
)
def test_gbsg_at_five_years(audits, threshold, metric, column, expected):
    found = overall(audits[threshold], metric).query("horizon == 5")
    assert tuple(found.loc[list(MODELS), column]) == six_places(expected)


def test_gbsg_intervals_of_observed_over_expected(audits):
    found = overall(audits[0.23], "oe_ratio").query("horizon == 5").loc[list(MODELS)]
    expected = np.array([[0.905872, 1.142637], [0.884856, 1.116128]])
    # The authors round the normal quantile to 1.96.
    assert found[["lower", "upper"]].to_numpy() == approx(expected, abs=4e-6)


@pytest.mark.parametrize(
    ("year", "cases", "controls", "expected"),
    [
        (1, 56, 602, (0.724152, 0.073269, 0.052285, 0.813364)),
        (2, 165, 458, (0.689029, 0.170694, 0.098625, 1.002637)),
        (3, 224, 331, (0.702022, 0.200662, 0.126263, 0.986579)),
        (4, 263, 228, (0.683515, 0.218709, 0.112874, 1.003409)),
        (5, 285, 121, (0.680679, 0.223857, 0.104321, 1.017390)),
    ],
)
def test_gbsg_by_year(gbsg, audits, year, cases, controls, expected):
    rows = audits[0.23].metrics.query("model == 'risk_' and horizon == @year").set_index("metric")
    assert tuple(rows["estimate"][["auc", "brier", "ipa", "oe_ratio"]]) == six_places(expected)
    scored = Year(followed(gbsg, year), gbsg[f"risk_{year}"].to_numpy(), year)
    assert (rows["n_positive"]["auc"], scored.cases, scored.controls) == (cases, cases, controls)


def followed(gbsg, horizon):
    design = Design.independent(len(gbsg))
    return FollowUp(gbsg["time"].to_numpy(), gbsg["event"].to_numpy(bool), design, [horizon])


@pytest.mark.parametrize(
    ("column", "expected", "gaps"),
    [
        ("risk_5", (0.677464, 0.224778, 0.100639), (0.026200, 0.074594, 0.075279)),
        ("pgr_5", (0.701129, 0.217484, 0.129822), (0.023498, 0.052927, 0.068958)),
    ],
)
def test_gbsg_just_before_five_years_and_its_calibration_gaps(gbsg, column, expected, gaps):
    risk = gbsg[column].to_numpy()
    year = Year(followed(gbsg, 4.99), risk, 4.99)
    found = [each.value(len(gbsg)) for each in (year.auc(), year.brier, year.ipa())]
    assert found == six_places(expected)
    assert found[1] / (1 - found[2]) == six_places(0.249930)
    curve = risk_calibration.smooth(followed(gbsg, 5), risk, 5)
    assert np.quantile(abs(curve.observed(risk) - risk), [0.5, 0.9, 1]) == six_places(gaps)


def test_gbsg_as_a_whole(gbsg):
    time, event = gbsg["time"].to_numpy(), gbsg["event"].to_numpy(bool)
    risk = kaplan_meier(time, event, np.ones(len(gbsg)), [5])
    assert (risk[0], benefit(risk, 0.5)[0]) == six_places((0.5083551, 0.016710))
    uncut = risk_calibration.slope(followed(gbsg, 8), gbsg["risk_5"].to_numpy(), 8)
    assert uncut.value == six_places(1.073923)
