"""Recipe `mammoregnet`, small: how much of a known displacement it removes, and its folds."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scenarios import OUT, SEEDS, programme
from scipy.ndimage import gaussian_filter, map_coordinates

from mammokit import api
from mammokit.imaging.frame import Frame
from mammokit.models.registration import fields
from mammokit.phantom.exposure import tissue_at
from mammokit.phantom.images import DEFORMATION

DATA = Path(os.environ.get("MAMMOKIT_DATA", "../shared/data"))
PAIRS = 200


def register(model, current, prior):
    """The points of the breast, where the field sends each, and the share of them that folds."""
    images = (torch.from_numpy(each.pixels)[None, None] for each in (current, prior))
    with torch.no_grad():
        field = model.registration(*images)[1]
    breast = current.pixels > 0.1
    points = np.argwhere(breast) + 0.5
    folded = (fields.determinant(field)[0].numpy() <= 0)[breast[:-1, :-1]].mean()
    return points, points + field[0].numpy()[:, breast].T, folded


def report(name, rows):
    before, after, folded = np.mean(rows, axis=0)
    print(
        f"| {name} | {len(rows)} | {before:.2f} | {after:.2f} | {1 - after / before:.0%} | "
        f"{folded:.3%} |"
    )


def on_phantoms(model, archive):
    """Two points match if they show the same tissue of the resting breast."""
    images = pd.read_csv(archive / "truth-images.csv").query("not rejected")
    prior = images.groupby(["patient_id", "side", "view"]).shift().dropna(subset="path")
    size, rows = (128, 102), []

    def tissue(image, frame, points):
        row, column = frame.transform.to_source(points).T - 0.5
        column = size[1] - 1 - column if "-R-" in image["path"] else column
        maps = tissue_at(image[DEFORMATION].to_numpy(float).reshape(2, -1), size)
        return np.transpose(
            [map_coordinates(m, [row, column], order=1, mode="nearest") for m in maps]
        )

    for at in prior.index[:: len(prior) // PAIRS][:PAIRS]:
        pair = images.loc[at], prior.loc[at]
        now, then = (model.description.preprocessing.load(archive / each["path"]) for each in pair)
        points, moved, folded = register(model, now, then)
        wanted = tissue(pair[0], now, points)
        errors = (np.hypot(*(tissue(pair[1], then, p) - wanted).T).mean() for p in (points, moved))
        rows.append([*errors, folded])
    return rows


def on_real_images(model, paths):
    """Each is the prior of a copy that SciPy warps, and that is exposed and noised anew."""
    random, rows = np.random.default_rng(0), []
    for path in paths:
        prior = model.description.preprocessing.load(path)
        size = np.array(prior.size)[:, None, None]
        grid = np.indices(prior.size, float)
        linear = np.tensordot(random.normal(0, 0.03, (2, 2)), grid / size - 0.5, 1)
        bends = gaussian_filter(random.normal(size=grid.shape), (0, *size.ravel() / 5))
        field = size * (linear + random.normal(0, 0.015, (2, 1, 1)) + 0.01 * bends / bends.std())
        pixels = map_coordinates(prior.pixels, grid + field, order=1) ** random.uniform(0.9, 1.1)
        pixels += random.normal(0, 0.01, pixels.shape) * (pixels > 0)
        current = Frame(pixels.clip(0, 1).astype(np.float32))
        points, moved, folded = register(model, current, prior)
        wanted = points + field[:, current.pixels > 0.1].T
        rows.append([*(np.hypot(*(p - wanted).T).mean() for p in (points, moved)), folded])
    return rows


if __name__ == "__main__":
    print("| Images | Pairs | Error before, pixels | After | Removed | Folded |")
    (_, train, _), (unseen, _, _) = (programme("change", 2000, seed) for seed in SEEDS.values())
    small = {"preset": "small"}
    model = api.train("mammoregnet", train, out=OUT / "mammoregnet", settings=small)
    report("Phantoms", on_phantoms(model, unseen))

    cbis = api.import_dataset("manifest", DATA / "cbis-ddsm-mass", out=OUT / "cbis-registration")
    model = api.train(
        "mammoregnet",
        cbis,
        out=OUT / "mammoregnet-cbis",
        settings=small | {"priors": 0, "epochs": 8},
    )
    test = cbis.of_split("test")
    report(
        "CBIS-DDSM", on_real_images(model, test.paths(test.images[test.images["selected"]])[:PAIRS])
    )
