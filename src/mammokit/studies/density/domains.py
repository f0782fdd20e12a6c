"""The study's data sets: one site and one kind of image each, under one split of the women."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.splits import split_cohort
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.vocabulary import DENSITIES, SPLITS
from mammokit.training.adaptation import FEWEST_WOMEN

KIND_NAMES = {"ffdm": "FFDM", "synthetic": "synthetic 2D", "film": "film"}


@dataclass(frozen=True)
class Domain:
    site: str
    kind: str
    cohort: Cohort

    @property
    def key(self) -> str:
        return f"{self.site}-{self.kind}"

    @property
    def title(self) -> str:
        return f"{self.site}, {KIND_NAMES[self.kind]}"


def find_domains(
    cohort: Cohort, targets: Sequence[Cohort], source_site: str | None, seed: int
) -> tuple[list[Domain], list[str]]:
    """The source, its site's synthetic images, then the other sites; and notes for the reader."""
    sites, notes = _share_splits([cohort, *targets], seed)
    names = [_name(each) for each in sites]
    if source_site is not None or (not targets and "site" in cohort.exams):
        own = _by_site(sites[0], source_site)
        names, sites = [*own, *names[1:]], [*own.values(), *sites[1:]]
    if len(set(names)) < len(names):
        names = [f"cohort {number}" for number in range(1, len(names) + 1)]
    for name, site in zip(names, sites, strict=True):
        if len(pooled := _labelled_sites(site)) > 1:
            notes.append(f"{name} pools {len(pooled)} sites.")

    domains = [Domain(names[0], _kind(sites[0], names[0], ("ffdm", "film")), sites[0])]
    if _labelled_images(sites[0])["kind"].eq("synthetic").any():
        domains.append(Domain(names[0], "synthetic", sites[0]))
    for name, site in zip(names[1:], sites[1:], strict=True):
        domains.append(Domain(name, _kind(site, name, ("synthetic", "ffdm", "film")), site))

    need = f"it needs labelled test exams, and {FEWEST_WOMEN} training women of two categories"
    source, *others = domains
    if not _is_large_enough(source):
        raise MammokitError(f"{source.title} is too small to train on: {need}.")
    studied = []
    for each in others:
        if _is_large_enough(each):
            studied.append(each)
        else:
            notes.append(f"{each.title} is too small to study: {need}.")
    if not studied:
        raise MammokitError(
            " ".join([*notes, f"{cohort.name} has no synthetic 2D images and no second site"])
            + " to adapt to. Add a cohort with --target."
        )
    return [source, *studied], notes


def _is_large_enough(domain: Domain) -> bool:
    exams = _labelled_exams(domain)
    train = exams[exams["split"] == "train"]
    varied = train["patient_id"].nunique() >= FEWEST_WOMEN and train["density"].nunique() > 1
    return varied and bool((exams["split"] == "test").any())


def _labelled_sites(cohort: Cohort) -> Sequence[str]:
    exams = cohort.exams[cohort.exams["density"].notna()]
    return exams["site"].dropna().unique() if "site" in exams else []


def _name(cohort: Cohort) -> str:
    sites = _labelled_sites(cohort)
    return _site_name(sites[0]) if len(sites) == 1 else Path(cohort.name).resolve().name


def _site_name(site: str) -> str:
    return f"site {site}" if site.isdigit() else site


def _share_splits(cohorts: Sequence[Cohort], seed: int) -> tuple[list[Cohort], list[str]]:
    """A patient id in several cohorts keeps the split that the first of them gave it."""
    placed, shared, notes = pd.Series(dtype="string"), [], []
    for cohort in cohorts:
        cohort = cohort if "splits" in cohort.tables else split_cohort(cohort, seed=seed)
        splits = cohort.table("splits")
        earlier = placed.reindex(splits["patient_id"]).set_axis(splits.index)
        if moved := (earlier != splits["split"]).sum():
            notes.append(
                f"In {_name(cohort)}, {moved:,} patient ids moved to the split that they have in "
                "an earlier cohort, in case they are the same women."
            )
        splits = splits.assign(split=earlier.fillna(splits["split"]))
        placed = placed.combine_first(splits.set_index("patient_id")["split"])
        shared.append(cohort.with_table("splits", splits))
    return shared, notes


def _by_site(cohort: Cohort, source_site: str | None) -> dict[str, Cohort]:
    """Each site's labelled exams. The source comes first: by default, the one with most FFDM."""
    if "site" not in cohort.exams:
        raise MammokitError(f"--set source_site: the exams of {cohort.name} have no site column.")
    exams = cohort.exams.assign(site=cohort.exams["site"].fillna("unknown site"))
    images = _labelled_images(cohort).merge(exams[["exam_id", "site"]])
    sizes = (images["kind"] != "synthetic").groupby(images["site"]).sum()
    if sizes.empty:
        return {_name(cohort): cohort}
    if source_site is not None and source_site not in sizes.index:
        raise unknown("source_site", source_site, sizes.index)
    first = sizes.idxmax() if source_site is None else source_site
    order = [first, *sizes.index.drop(first)]
    return {
        _site_name(site): cohort.of_exams(exams.loc[exams["site"] == site, "exam_id"])
        for site in order
    }


def _labelled_images(cohort: Cohort) -> pd.DataFrame:
    labelled = cohort.exams.loc[cohort.exams["density"].notna(), "exam_id"]
    return cohort.images[cohort.images["selected"] & cohort.images["exam_id"].isin(labelled)]


def _kind(cohort: Cohort, name: str, preferred: Sequence[str]) -> str:
    present = set(_labelled_images(cohort)["kind"])
    for kind in preferred:
        if kind in present:
            return kind
    kinds = " or ".join(KIND_NAMES[kind] for kind in preferred)
    raise MammokitError(f"{name} has no {kinds} images with a density label.")


def _labelled_exams(domain: Domain) -> pd.DataFrame:
    images = _labelled_images(domain.cohort)
    counts = images.loc[images["kind"] == domain.kind, "exam_id"].value_counts().rename("images")
    exams = domain.cohort.exams[["patient_id", "exam_id", "age", "density"]]
    return exams.join(counts, on="exam_id", how="inner").merge(domain.cohort.table("splits"))


def describe(domain: Domain) -> pd.DataFrame:
    """The paper's Tables 1 and 2: who is in each split."""
    exams = _labelled_exams(domain)
    rows = [
        {
            "data": domain.title,
            "split": split,
            "women": part["patient_id"].nunique(),
            "exams": len(part),
            "images": part["images"].sum(),
            "age_mean": part["age"].mean(),
            "age_sd": part["age"].std(),
            **{letter: (part["density"] == letter).sum() for letter in DENSITIES},
        }
        for split in SPLITS
        if len(part := exams[exams["split"] == split])
    ]
    return pd.DataFrame(rows)
