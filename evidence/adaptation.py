"""What each method does with few images, on phantoms: the study's curve, with a large test set.

The north site's readers are the model's own, so there adaptation can do little but harm.
"""

from pathlib import Path

from mammokit import api

OUT = Path(__file__).parent / "out"

if __name__ == "__main__":
    archive = api.simulate(
        OUT / "phantoms", women=1600, seed=1, visits=1, kinds=["ffdm", "synthetic"], height=160
    )
    api.import_dataset("manifest", archive, out=OUT / "phantom-cohort")
    api.split(OUT / "phantom-cohort", test=0.5)
    settings = {"preset": "small", "sizes": [25, 50, 100, 500], "scratch": False}
    study = api.study("density", OUT / "phantom-cohort", out=OUT / "study", settings=settings)
    curve = study.tables["curve"]
    print(curve.pivot_table("kappa_linear", ["data", "method"], "images").round(3))
    print(*study.findings, sep="\n")
