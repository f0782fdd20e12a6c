"""Audits and studies."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mammokit.core.errors import MammokitError

if TYPE_CHECKING:
    import pandas as pd

    from mammokit.audit.report import Audit
    from mammokit.cohort.cohort import Cohort
    from mammokit.models.model import Model
    from mammokit.studies.bench import Bench
    from mammokit.studies.plan import Plan
    from mammokit.studies.request import Request


def audit(
    table: str | Path | pd.DataFrame,
    *,
    out: str | Path,
    cohort: str | Path | Cohort | None = None,
    config: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> Audit:
    """Judge a table of predictions. `options` are the command's, and override `config`'s."""
    from mammokit.audit.run import run_audit
    from mammokit.audit.settings import AuditSettings
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.output import output_folder
    from mammokit.core.settings import read_yaml

    given = {name: value for name, value in options.items() if value is not None}
    values = (read_yaml(Path(config)) if config else {}) | given
    if config:  # Its paths are relative to it.
        named = values.pop("cohort", None)
        cohort = cohort or (named and Path(config).parent / str(named))
        if "claimed" in values and "claimed" not in given:
            values["claimed"] = Path(config).parent / str(values["claimed"])
    settings = AuditSettings.parse(values, str(config or "audit"))
    source = Path(table) if isinstance(table, str) else table
    with output_folder(Path(out), "audit", force=force) as folder:
        result = run_audit(source, None if cohort is None else open_cohort(cohort), settings)
        result.save(folder)
    return result


def study(
    name: str,
    cohort: str | Path | Cohort,
    *,
    out: str | Path,
    targets: Sequence[str | Path | Cohort] = (),
    scores: str | Path | pd.DataFrame | None = None,
    models: Sequence[str | Path] | Mapping[str, str | Path | Model] = (),
    predictions: Sequence[str | Path] | Mapping[str, str | Path | pd.DataFrame] = (),
    seeds: int = 1,
    final: bool = False,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    force: bool = False,
) -> Audit:
    """Run a paper's whole experiment. After an interruption, the same call goes on from there.

    `models`, `predictions`, `seeds` and `final` are for `compare`. A dict gives them names.
    """
    from mammokit.core.output import output_folder

    options = targets, scores, models, predictions, seeds, final, settings, workers
    paper, request = _request(name, cohort, *options)
    with output_folder(Path(out), "study", force=force) as folder:
        result: Audit = paper.run(request, folder)
        result.save(folder)
    return result


def study_plan(name: str, cohort: str | Path | Cohort, **options: Any) -> Plan:
    """The trainings that `study` would run with these options, their women and their disk."""
    with _prepared(name, cohort, options) as bench:
        from mammokit.studies.plan import make_plan

        return make_plan(bench)


def study_step(name: str, cohort: str | Path | Cohort, step: int, **options: Any) -> str:
    """Run one of those trainings into the cache, where `study` will find it. Returns its name."""
    with _prepared(name, cohort, options) as bench:
        if not 1 <= step <= len(bench.steps):
            raise MammokitError(f"--step must be from 1 to {len(bench.steps)}. See --plan.")
        bench.model(chosen := list(bench.steps)[step - 1])
    return chosen


@contextmanager
def _prepared(name: str, cohort: str | Path | Cohort, options: dict[str, Any]) -> Iterator[Bench]:
    from mammokit.core.output import scratch_folder

    paper, request = _request(name, cohort, **options)
    if not hasattr(paper, "prepare"):
        raise MammokitError(f"The {name} study trains nothing, so it has no steps.")
    with scratch_folder() as folder:
        yield paper.prepare(request, folder)


def _request(
    name: str,
    cohort: str | Path | Cohort,
    targets: Sequence[str | Path | Cohort] = (),
    scores: str | Path | pd.DataFrame | None = None,
    models: Any = (),
    predictions: Any = (),
    seeds: int = 1,
    final: bool = False,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
) -> tuple[ModuleType, Request]:
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core import registry
    from mammokit.studies.request import Request

    paper = registry.find("mammokit.studies", name, "study")
    others = [open_cohort(target) for target in targets]
    table = Path(scores) if isinstance(scores, str) else scores
    entrants = models, predictions, seeds, final
    return paper, Request(open_cohort(cohort), settings or {}, workers, others, table, *entrants)
