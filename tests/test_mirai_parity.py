"""Against what Mirai's own code gives for made-up weights and a made-up exam."""

import numpy as np
import pytest
from mirai_files import VIEWS, published_risks, read_parity, write_parity_exam, write_release

from mammokit import api
from mammokit.imaging.scans import Scan
from mammokit.inference.features import FeatureSource
from mammokit.inference.outputs import run_head
from mammokit.models.survival.heads import Additive
from mammokit.training.recipe import load_recipe


@pytest.fixture(scope="module")
def parity(data):
    return read_parity(data)


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    return write_parity_exam(tmp_path_factory.mktemp("parity") / "exam")


@pytest.mark.parametrize("heads", [8, 16])
def test_from_dicom_to_risk_as_mirai_itself(parity, exam, tmp_path, heads):
    release = write_release(tmp_path / "release", parity, num_heads=heads)
    model = api.import_mirai(release, out=tmp_path / "model", allow_unknown=True)
    expected = parity["expected"]
    logits = np.array(expected[f"logits_{heads}_heads"])

    risks = api.predict(tmp_path / "model", exam, precision="float32").filter(like="risk_")
    assert risks.to_numpy()[0] == pytest.approx(published_risks(logits), 1e-4)

    cohort = api.index(exam, out=tmp_path / "cohort")
    loaded = FeatureSource(model, None).load(cohort, model.description.inputs)
    order = [list(loaded.samples.images["path"]).index(f"{view}.dcm") for view in VIEWS]
    features = np.array([loaded.fetcher()(row)[:6] for row in order])
    assert features == pytest.approx(np.array(expected["encoder_first_6"]), abs=1e-3)
    ours = Additive().log_odds(run_head(model.network, loaded)["logits"])
    assert ours[0].tolist() == pytest.approx(logits, abs=1e-4)


def test_the_networks_input_is_mirais(parity, exam):
    preprocessing, expected = load_recipe("mirai").preprocessing, parity["expected"]
    for at, view in enumerate(VIEWS):
        (words,) = preprocessing.slices((Scan((exam / f"{view}.dcm",)), [0]))
        x = (words - 7047.99) / 12005.5
        found = [x.mean(), x.std(), *x[1000, 1200:1204]]
        row = expected["input_row_1000_columns_1200_to_1203"][at]
        wanted = [expected["input_mean"][at], expected["input_std"][at], *row]
        assert found == pytest.approx(wanted, abs=1e-5)
