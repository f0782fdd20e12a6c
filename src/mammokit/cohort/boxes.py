"""Boxes that tables write as text, as rows of `findings`."""

import re

import numpy as np
import pandas as pd

from mammokit.cohort.schema import BOX, conform

_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")


def is_box_list(text: pd.Series) -> pd.Series:
    """Whether each text is numbers in fours, between any brackets. A blank is an empty list."""
    only_numbers = text.str.replace(_NUMBER.pattern, "", regex=True).str.fullmatch(r"[][(),;\s]*")
    return (only_numbers & (text.str.count(_NUMBER.pattern) % 4 == 0)).fillna(True)


def read_boxes(text: pd.Series) -> pd.DataFrame:
    """Four numbers per box, each under the index of the text that holds it."""
    numbers = text[text.str.contains(r"\d").fillna(False)].map(_NUMBER.findall)
    values = np.array([value for each in numbers for value in each], float).reshape(-1, 4)
    return pd.DataFrame(values, numbers.index.repeat([len(each) // 4 for each in numbers]), BOX)


def owners_of(images: pd.DataFrame, image_ids: pd.Series) -> pd.DataFrame:
    """The woman, exam and side of each image that a table's rows name, indexed as those rows."""
    owners = images.set_index("image_id")[["patient_id", "exam_id", "side"]].reindex(image_ids)
    return owners.rename_axis("image_id").reset_index().set_axis(image_ids.index)


def box_findings(images: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """`boxes` is indexed as `images` is."""
    owners = images[["patient_id", "exam_id", "side", "image_id"]].loc[boxes.index]
    return conform("findings", owners.assign(**{name: boxes[name].array for name in boxes}))


def manifest_boxes(images: pd.DataFrame, column: str) -> pd.DataFrame:
    return box_findings(images, read_boxes(images[column]))
