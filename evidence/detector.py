"""Recipe `detector` on real images: trained on CBIS-DDSM's train split, and tested once."""

import sys

import numpy as np
import pandas as pd
from density_base import DATA, OUT
from scenarios import auc, interval

from mammokit import api
from mammokit.audit.formats import figure
from mammokit.cohort.cohort import open_cohort
from mammokit.models.breasts import own_labels


def per_breast(title, table, cohort, **options):
    audit = api.audit(table, cohort=cohort, per="breast", out=OUT / "audit", **options)
    for row in audit.metrics.query("metric == 'auc'").to_dict("records"):
        print(f"| {title}, {row['group']} | {row['n']} | {row['n_positive']} | {figure(row)} |")


def main(model=None):
    cbis = api.import_dataset("manifest", DATA / "cbis-ddsm-mass", out=OUT / "cbis")
    rsna = api.import_dataset("manifest", DATA / "rsna-640", out=OUT / "rsna")
    model = model or api.train("detector", cbis, out=OUT / "detector", settings={"preset": "flat"})
    table = api.predict(model, cbis, split="test", explain=OUT / "maps-cbis")
    per_breast("CBIS", table, cbis)

    # A heatmap's peak is its image's score, but the table holds only each breast's.
    test = open_cohort(cbis).of_split("test")
    manifest = pd.read_csv(DATA / "cbis-ddsm-mass" / "manifest.csv", index_col="path")
    scores = {}
    for view in ("CC", "MLO"):
        alone = test.with_table("images", test.images[test.images["view"].isin([view])])
        sides = api.predict(model, alone).set_index("exam_id")
        for image in alone.images[alone.images["selected"]].itertuples():
            side = {"L": "score_left", "R": "score_right"}[image.side]
            scores[image.path] = sides.at[image.exam_id, side]
    scores = pd.Series(scores).dropna()
    images = manifest.loc[scores.index].assign(case=lambda rows: rows["cancer"] == 1)
    print(f"| CBIS, per image | {len(images)} | {images['case'].sum()} | {auc(scores, images)} |")

    maps = pd.read_csv(OUT / "maps-cbis" / "maps.csv", dtype={"exam_id": str})
    maps = maps[own_labels(test, maps, "cancer") == 1].dropna(subset="peak_in_box")
    hits = maps["peak_in_box"].to_numpy(bool)
    share = interval(lambda w: np.average(hits, weights=w), manifest.loc[maps["path"]])
    print(f"The peak is in the mass's box in {share} of {len(maps)} images with cancer.")
    per_breast("RSNA", api.predict(model, rsna), rsna, by=["site"])


if __name__ == "__main__":
    main(*sys.argv[1:])
