"""The whole flow on phantoms, with no download."""

from pathlib import Path

from mammokit.api.auditing import audit, study
from mammokit.api.cohorts import import_dataset, index, simulate, split
from mammokit.api.labelling import label
from mammokit.api.modelling import adapt, predict, train
from mammokit.core.errors import require_models
from mammokit.core.progress import log


def demo(
    out: str | Path = "demo", *, women: int = 400, workers: int | None = None, force: bool = False
) -> list[Path]:
    """Train and audit models of density and of risk, and audit a vendor. Returns the reports."""
    require_models()
    from mammokit.core.output import claim_folder

    out = Path(out)
    claim_folder(out, "demo", force=force)
    for site, kind in (("north", "ffdm"), ("south", "synthetic")):
        log.info("Simulating and indexing the %s site's archive.", site)
        archive = simulate(
            out / f"{site}-archive",
            women=women,
            visits=1,
            site=site,
            kinds=[kind],
            height=160,
            workers=workers,
        )
        index(
            archive / "images", metadata=archive / "manifest.csv", out=out / site, workers=workers
        )
        split(out / site, test=0.35)

    north, south, scores = out / "north", out / "south", out / "density.csv"
    small = {"preset": "small"}
    log.info("Training on the north site's FFDM.")
    model = train("density", north, out=out / "model", settings=small, workers=workers)
    log.info("Adapting to the south site's synthetic 2D, and auditing the result.")
    adapted = adapt(model, south, out=out / "adapted", max_images=500, workers=workers)
    predict(adapted, south, split="test", out=scores, workers=workers, force=force)
    audit(scores, cohort=south, by=["age"], out=out / "audit")
    log.info("Running the density paper's study.")
    brief = small | {"sizes": [25, 100, 250]}
    study("density", north, targets=[south], settings=brief, out=out / "study", workers=workers)
    reports = [_detection(out, women, workers), _risk(out, women, workers, force)]
    return [*reports, out / "audit/report.html", out / "study/report.html"]


def _risk(out: Path, women: int, workers: int | None, force: bool) -> Path:
    log.info("Simulating a programme in which lesions come before cancers.")
    archive = simulate(
        out / "programme-archive", women=2 * women, scenario="lesion", height=96, workers=workers
    )
    programme, risks = import_dataset("embed", archive, out=out / "programme"), out / "risks.csv"
    label(programme)
    split(programme, validation=0.15, test=0.3)
    log.info("Training a small Mirai, and auditing its five-year risks.")
    brief = {"preset": "small", "epochs": 5}
    model = train("mirai", programme, out=out / "mirai", settings=brief, workers=workers)
    predict(model, programme, split="test", out=risks, workers=workers, force=force)
    audit(risks, cohort=programme, by=["site"], workers=workers, out=out / "risk")
    return out / "risk/report.html"


def _detection(out: Path, women: int, workers: int | None) -> Path:
    log.info("Auditing a simulated vendor's scores against a simulated hospital's records.")
    exports = simulate(out / "exports", women=100 * women, exports=True)
    hospital = import_dataset("tables", exports, out=out / "hospital")
    label(hospital)
    audit(
        exports / "vendor.csv",
        cohort=hospital,
        unit="Accession",
        threshold=0.1,
        by=["race", "age", "density"],
        claimed=exports / "claims.csv",
        workers=workers,
        out=out / "detection",
    )
    return out / "detection/report.html"
