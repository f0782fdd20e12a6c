"""A few lines on what a cohort holds and what it left out."""

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core.wording import count, tally


def summarise(cohort: Cohort) -> str:
    images, exams = cohort.images, cohort.exams
    selected = images[images["selected"]].drop_duplicates("image_id")
    lines = [
        f"{count(len(cohort.tables['patients']), 'woman', 'women')}, {count(len(exams), 'exam')}, "
        f"{count(len(images), 'file')}."
    ]
    parts: dict[str, pd.Series] = {
        "Selected": selected["kind"],
        "Left out": images["reason"].str.partition(":")[0],
        "Density": exams["density"],
    }
    lines += [f"{title}: {tally(values)}." for title, values in parts.items() if values.count()]
    if cohort.is_current("splits"):
        lines.append(f"Women by split: {tally(cohort.table('splits')['split'])}.")
    return "\n".join(lines)
