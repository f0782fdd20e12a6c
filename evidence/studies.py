"""How long each small study takes, from an empty cache if you give it one."""

import sys
import time

from scenarios import OUT

from mammokit import api

STUDIES = {"longimam": ("asymmetry", 1000), "lmv-net": ("mixed", 600)}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        scenario, women = STUDIES[name]
        archive = api.simulate(OUT / f"{name}-women", women=women, scenario=scenario, seed=3)
        cohort = api.import_dataset("embed", archive, out=archive / "cohort")
        api.label(cohort)
        began = time.perf_counter()
        study = api.study(name, cohort, out=OUT / f"study-{name}", settings={"preset": "small"})
        print(*study.findings, f"{(time.perf_counter() - began) / 60:.0f} minutes", sep="\n")
