"""A GPU gives a processor's answers. All of these skip without one."""

import numpy as np
import pytest
import torch
from conftest import TINY

from mammokit import api
from mammokit.inference import runtime
from mammokit.training.recipe import load_recipe

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", ["mirai", "dbt-risk", "detector", "history"])
@pytest.mark.parametrize(("precision", "least"), [("float32", 0.999999), ("bfloat16", 0.999)])
def test_features_agree_with_the_processors(name, precision, least):
    torch.manual_seed(0)
    recipe = load_recipe(name, {"preset": "small"})
    network, size = recipe.build(for_training=False).eval(), recipe.preprocessing.size
    words = np.random.default_rng(0).integers(2**16, size=(5, *size), dtype=np.uint16)
    with torch.no_grad():
        expected = network.encode(torch.from_numpy(words / np.float32(65535)))
    found = torch.from_numpy(runtime.Encoding(network, size, precision)(words))
    assert torch.cosine_similarity(expected, found).min() > least


def test_a_model_trained_there_predicts_the_same_here(cohort, tmp_path, monkeypatch):
    api.train("density", cohort, out=tmp_path / "model", settings=TINY)
    tables = []
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / device))
        monkeypatch.setattr(runtime, "best_device", lambda device=device: torch.device(device))
        tables.append(api.predict(tmp_path / "model", cohort, split="test", precision="float32"))
    np.testing.assert_allclose(*(each["density_score"] for each in tables), atol=1e-4)
