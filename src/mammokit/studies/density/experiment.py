"""Train once, then adapt to and test on each domain."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mammokit.audit.density.readings import DensityReadings
from mammokit.audit.exams import Exams
from mammokit.audit.report import Audit
from mammokit.audit.subgroups import read_groups
from mammokit.cohort.cohort import Cohort
from mammokit.core.columns import Table
from mammokit.core.progress import log
from mammokit.inference.features import FeatureSource
from mammokit.inference.prediction import seen_women
from mammokit.models.model import Model
from mammokit.models.tasks.density import as_labelled, exam_readings
from mammokit.stats.adjustment import Labelled
from mammokit.stats.calibration import fit_each
from mammokit.studies.bench import Bench
from mammokit.studies.density.curve import measure_curve
from mammokit.studies.density.domains import Domain, find_domains
from mammokit.studies.density.evaluation import UNADAPTED, Evaluation, evaluate
from mammokit.studies.density.results import Adapted, summarise
from mammokit.studies.density.settings import StudySettings, read_settings
from mammokit.studies.request import Request
from mammokit.training.examples import Examples, load_examples
from mammokit.training.recipe import Recipe
from mammokit.training.sampling import draw
from mammokit.training.train import train_model, train_stages


def prepare(request: Request, folder: Path) -> Bench:
    settings, recipe, (source, *others), _ = _read_request(request)
    bench = Bench(source.cohort, folder, request.workers)
    bench.add("source", _of_kind(recipe, source))
    for number, domain in enumerate(others * settings.scratch, start=1):
        bench.add(f"from-scratch-{number}", _from_scratch(recipe, domain), domain.cohort)
    return bench


def _read_request(request: Request) -> tuple[StudySettings, Recipe, list[Domain], list[str]]:
    request.takes_only("density", "target")
    settings, recipe = read_settings(request.settings, request.workers)
    found = find_domains(request.cohort, request.targets, settings.source_site, settings.seed)
    return settings, recipe, *found


def run(request: Request, folder: Path) -> Audit:
    """The trained model goes in `folder`. Training resumes from the cache after an interruption."""
    (settings, recipe, domains, notes), workers = _read_request(request), request.workers
    source, *others = domains
    for domain in domains:  # Fail now, not after the training.
        _read_groups(domain.cohort.exams, settings)

    log.info("Training on %s.", source.title)
    stages = train_stages(_of_kind(recipe, source), source.cohort, workers)
    (folder / "model").mkdir()
    stages[-1].for_kinds(recipe.inputs.kinds).save(folder / "model")

    experiment = _Experiment(settings, recipe, stages[-1], stages[0], workers)
    at_source = experiment.test_source(source)
    adapted = [experiment.adapt_to(domain) for domain in others]
    return summarise(
        settings, stages[-1].description, at_source, adapted, experiment.left_out, notes
    )


def _of_kind(recipe: Recipe, domain: Domain) -> Recipe:
    return recipe.override({"inputs.kinds": [domain.kind]})


def _from_scratch(recipe: Recipe, domain: Domain) -> Recipe:
    return _of_kind(recipe, domain).override({"pretrained": False, "frozen": False})


def _read_groups(exams: pd.DataFrame, settings: StudySettings) -> pd.DataFrame:
    table = Table(exams, "the cohort's exams")
    factors = settings.by
    if "by" not in settings.model_fields_set:
        factors = tuple(name for name in factors if name in table and table.text(name).count())
    return read_groups(lambda _: table, factors, exams.index)


@dataclass
class _Experiment:
    settings: StudySettings
    recipe: Recipe
    model: Model
    as_trained: Model  # before recalibration, as the paper left it
    workers: int | None
    left_out: dict[str, dict[str, int]] = field(default_factory=dict)

    def test_source(self, domain: Domain) -> Evaluation:
        cohort, exams, test = self._test_set(domain)
        return evaluate(domain, exams, self._unadapted(domain, cohort, test), self.settings)

    def _unadapted(
        self, domain: Domain, cohort: Cohort, test: Labelled
    ) -> dict[str, DensityReadings]:
        variants = {UNADAPTED: exam_readings(test, test.logits)}
        if self.as_trained is not self.model:
            variants["not recalibrated"] = self._read(self.as_trained, domain, cohort)
        return variants

    def adapt_to(self, domain: Domain) -> Adapted:
        log.info("Adapting to %s.", domain.title)
        cohort, exams, test = self._test_set(domain)
        examples, train = self._load(self.model, domain, domain.cohort.of_split("train"), "train")
        drawn = train[draw(examples.samples.table, self.settings.images, self.settings.seed)]
        adjustments = fit_each((drawn, self.settings.seed))
        variants = self._unadapted(domain, cohort, test)
        for method, adjustment in adjustments.items():
            variants[method] = exam_readings(test, adjustment.apply(test.logits, test.features))
        if self.settings.scratch:
            log.info("Training from scratch on %s.", domain.title)
            scratch = train_model(_from_scratch(self.recipe, domain), domain.cohort, self.workers)
            variants["from scratch"] = self._read(scratch, domain, cohort)
        return Adapted(
            evaluate(domain, exams, variants, self.settings),
            adjustments,
            len(drawn.classes),
            measure_curve(train, examples.samples.table, test, self.settings, self.workers),
        )

    def _test_set(self, domain: Domain) -> tuple[Cohort, Exams, Labelled]:
        cohort = domain.cohort.of_split("test")
        reasons = pd.Series(index=cohort.exams["exam_id"], dtype="string")
        reasons[cohort.exams["density"].isna().to_numpy()] = "no radiologist's density"
        seen = cohort.exams["patient_id"].isin(seen_women(self.model, cohort, self.workers))
        reasons[seen.to_numpy()] = "woman seen in training"
        cohort = cohort.of_exams(reasons.index[reasons.isna()])

        examples, test = self._load(self.model, domain, cohort, "test")
        views = examples.samples.images["exam_id"].value_counts()
        reasons[reasons.isna() & ~reasons.index.isin(views.index)] = "no usable image of this kind"
        if self.settings.four_views:
            reasons[views.index[views < 4]] = "fewer than four views"
            cohort = cohort.of_exams(views.index[views == 4])
            examples, test = self._load(self.model, domain, cohort, "four-view test")
        self.left_out[domain.title] = {why: int(n) for why, n in reasons.value_counts().items()}

        exams = cohort.exams.set_index("exam_id").loc[examples.samples.table["exam_id"].unique()]
        groups = _read_groups(exams.reset_index(), self.settings)
        complete = (views[exams.index] == 4).to_numpy()
        if complete.any() and not complete.all():
            groups["views"] = pd.Series(complete).map({True: "all four", False: "fewer"})
        return cohort, Exams(groups, exams["patient_id"]), test

    def _read(self, model: Model, domain: Domain, test: Cohort) -> DensityReadings:
        data = self._load(model, domain, test, "test")[1]
        return exam_readings(data, data.logits)

    def _load(
        self, model: Model, domain: Domain, part: Cohort, split: str
    ) -> tuple[Examples, Labelled]:
        source = FeatureSource(model, self.workers)
        examples = load_examples(_of_kind(self.recipe, domain), part, source, split)
        return examples, as_labelled(examples.answered_by(model.network))
