"""The rules of docs/labels.md for one exam at a time, in plain loops. Dates are day numbers."""

from dataclasses import dataclass

CATEGORIES = "1230456"  # worst last
PATHOLOGIES = ["invasive", "in_situ", "malignant", "high_risk", "borderline", "benign", "other"]
MALIGNANT, BENIGN = PATHOLOGIES[:3], PATHOLOGIES[3:6]
BREASTS = {"_left": "L", "_right": "R"}
EXCLUDED = {"outcome": "excluded"}


@dataclass
class Rules:
    round_months: int = 12
    data_end: int | None = None
    registry_complete: int | None = None
    window_days: int | None = None
    workup_days: int | None = None
    confirm_days: int | None = None
    birads_3: str = "negative"
    same_cancer_days: int = 365
    known_cancer_days: int = 90
    follow_up: str = "one-rule"

    def __post_init__(self):
        self.round_days = self.round_months / 12 * 365.25
        self.window_days = self.window_days or int(self.round_days)
        self.workup_days = self.workup_days or self.window_days
        self.confirm_days = self.confirm_days or self.window_days + 1096


@dataclass
class Cancer:
    day: int
    last_day: int
    side: str | None
    pathology: str


def breasts(side):
    """Those that a side may mean."""
    return {side} if side in ("L", "R") else {"L", "R"}


def worst_pathology(pathologies):
    return min(pathologies, key=PATHOLOGIES.index, default=None)


def worst_category(categories, order=CATEGORIES):
    return max((each for each in categories if each and each in order), key=order.index, default="")


def category(exam, breast=None):
    if not breast:
        return worst_category(each for _, each in exam.findings)
    said = [c for side, c in exam.findings if breast in breasts(exam.side if side == "B" else side)]
    return worst_category(said or ["1" if category(exam) and breast in imaged(exam) else ""])


def imaged(exam):
    return breasts(exam.side) | {side for side, c in exam.findings if side != "B" and c != "X"}


def dated_exams(her):
    return [exam for exam in her.exams if exam.day is not None]


def screens(her):
    return [
        exam
        for exam in dated_exams(her)
        if (exam.purpose, exam.modality) == ("screening", "mammography") and her.sex != "male"
    ]


def is_screen(her, exam):
    """A screening mammogram, and the one that counts if she had several that day."""

    def rank(each):
        return -CATEGORIES.find(category(each) or "X"), -len(imaged(each)), each.id

    return exam in screens(her) and not any(
        other.day == exam.day and imaged(other) & imaged(exam) and rank(other) < rank(exam)
        for other in screens(her)
    )


def results(her):
    """Each with its day, which is its exam's if it has none."""
    found = [(result.day, result) for result in her.results]
    for exam in her.exams:
        found += [(exam.day if each.day is None else each.day, each) for each in exam.results]
    return [(day, result) for day, result in found if day is not None]


def cancers(her, rules):
    records = [(day, result) for day, result in results(her) if result.pathology in MALIGNANT]
    by_side = {"L": [], "R": [], None: []}
    for day, result in sorted(records, key=lambda record: record[0]):
        sided = [(abs(day - other_day), other.side) for other_day, other in records if other.side]
        nearest = min([rules.same_cancer_days, *(gap for gap, _ in sided)])
        sides = [result.side] if result.side else [side for gap, side in sided if gap == nearest]
        for side in set().union(*map(breasts, sides)) or [None]:
            chains = by_side[side]
            if not chains or day - chains[-1][-1][0] > rules.same_cancer_days:
                chains.append([])
            chains[-1].append((day, result))
    return [
        Cancer(diagnosed(chain), chain[-1][0], side, worst_pathology(r.pathology for _, r in chain))
        for side, chains in by_side.items()
        for chain in chains
    ]


def diagnosed(chain):
    procedures = [day for day, each in chain if each.day is not None and not each.is_registry]
    entries = [day for day, each in chain if each.is_registry]
    if procedures and not (entries and entries[0] < procedures[0] - 31):
        return procedures[0]
    return entries[0] if entries else chain[-1][0]


def has_undated_cancer(her, rules):
    dated = set().union(*(breasts(cancer.side) for cancer in cancers(her, rules)))
    for exam in (each for each in her.exams if each.day is None):
        sides = [r.side for r in exam.results if r.day is None and r.pathology in MALIGNANT]
        if any(not breasts(side) & dated for side in sides) or (
            category(exam) == "6" and not dated
        ):
            return True
    return False


def left_on(her):
    return min((day for day in (her.death, her.moved_away) if day is not None), default=None)


def default_outcome(her, exam, rules):
    if not is_screen(her, exam):
        return EXCLUDED
    start, full_end = exam.day, exam.day + rules.window_days
    next_screens = [other.day for other in screens(her) if other.day > start]
    end = min([full_end, *(day - 1 for day in next_screens)])
    if any(day is not None and full_end > day for day in (rules.data_end, rules.registry_complete)):
        return EXCLUDED
    if category(exam) in ("", "6") or (category(exam), rules.birads_3) == ("3", "exclude"):
        return EXCLUDED
    hers = cancers(her, rules)
    for cancer in hers:
        is_recent = start - cancer.day <= rules.known_cancer_days
        if cancer.day < start and (is_recent or cancer.last_day >= start):
            return EXCLUDED
    if has_undated_cancer(her, rules):
        return EXCLUDED

    def recalled_at(screen):
        recalls = ["0", "4", "5", *(["3"] if rules.birads_3 == "recall" else [])]
        return {breast for breast in "LR" if category(screen, breast) in recalls}

    def owner(cancer):
        fitting = [e for e in her.exams if e.day == start and breasts(cancer.side) & imaged(e)]
        counted = [each for each in fitting if is_screen(her, each)]
        return min(counted, key=lambda each: (not recalled_at(each), each.id), default=None)

    recalled = recalled_at(exam)
    in_window = [cancer for cancer in hers if start <= cancer.day <= end]
    seen = [cancer for cancer in in_window if owner(cancer) is exam]

    def labelled(outcome, pathologies=()):
        label = {"outcome": outcome, "pathology": worst_pathology(pathologies), "window_end": end}
        label |= {"recalled": bool(recalled), "cancer": bool(seen)}
        sides = {cancer.side for cancer in seen}
        for suffix, breast in BREASTS.items():
            is_known = breast in imaged(exam) and (breast in sides or None not in sides)
            label[f"cancer{suffix}"] = breast in sides if is_known else None
            label[f"recalled{suffix}"] = breast in recalled if breast in imaged(exam) else None
        return label

    if detected := [cancer for cancer in seen if breasts(cancer.side) & recalled]:
        return labelled("screen_detected_cancer", [cancer.pathology for cancer in detected])
    if seen:
        return labelled("interval_cancer", [cancer.pathology for cancer in seen])
    if in_window:
        return EXCLUDED
    exams = [other for other in dated_exams(her) if start <= other.day <= end]
    for other in exams:
        recent = [c for c in hers if 0 <= other.day - c.day <= rules.same_cancer_days]
        if category(other) == "6" and not recent:
            return EXCLUDED
    found = [result for day, result in results(her) if start <= day <= end]
    if any(result.pathology == "other" for result in found):
        return EXCLUDED
    benign = [r.pathology for r in found if r.pathology in BENIGN and breasts(r.side) & recalled]
    if benign:
        return labelled("biopsy_benign", benign)

    is_covered = rules.registry_complete is not None and (
        left_on(her) is None or left_on(her) >= end
    )
    if recalled:
        workups = [e for e in exams if e not in screens(her) and e.day <= start + rules.workup_days]
        last = {last_word(workups, breast) for breast in recalled}
        is_cleared = last & set("123") and not last & set("0456")
        return labelled("diagnostic_negative") if is_cleared or is_covered else EXCLUDED
    came_back = any(full_end < e.day <= start + rules.confirm_days for e in dated_exams(her))
    return labelled("screen_negative") if next_screens or came_back or is_covered else EXCLUDED


def last_word(workups, breast):
    """What the work-ups left a breast at; nothing if none looked at it."""
    said = [(exam.day, category(exam, breast)) for exam in workups if category(exam, breast)]
    said = [(day, each) for day, each in said if each != "0"] or said
    return worst_category(each for day, each in said if day == max(said)[0])


def brown_mulry_outcome(her, exam):
    def carried(each, side="B"):
        found = [r for r in each.results if side == "B" or r.side in (side, "B")] if each else []
        return worst_pathology(result.pathology for result in found)

    def assessed(each):
        return worst_category((c for _, c in each.findings), "0123456") if each else ""

    def worst_first(each):
        severity = [*PATHOLOGIES, None].index(carried(each))
        return severity, -"0123456".find(assessed(each) or "0"), each.id

    def earliest(exams, days):
        near = [e for e in exams if 0 <= e.day - exam.day <= days]
        near = [e for e in near if breasts(e.side) & breasts(exam.side)]
        first = [e for e in near if e.day == min(each.day for each in near)]
        return min(first, key=worst_first, default=None)

    if exam not in screens(her) or not category(exam):
        return "excluded"
    if any(each in "3456" for _, each in exam.findings):
        return "excluded"
    is_recall = category(exam) == "0"
    listed = [e for e in dated_exams(her) if e.findings]
    ultrasounds = [e for e in listed if e.modality == "ultrasound"]
    mammograms = [e for e in listed if e.modality == "mammography"]
    diagnostics = [e for e in mammograms if e.purpose == "diagnostic"]
    days = 180 if is_recall else 365
    follow_up, scan = earliest(diagnostics, days), earliest(ultrasounds, days)
    both = [carried(follow_up), carried(scan)]
    if not follow_up or (all(both) and worst_pathology(both) != both[0]):
        follow_up = scan

    if is_recall:
        pathology = worst_pathology(filter(None, [carried(exam), carried(follow_up)]))
        if pathology in MALIGNANT:
            return "screen_detected_cancer"
        if pathology in BENIGN:
            return "biopsy_benign"
        is_cleared = not pathology and assessed(follow_up) in ("1", "2", "3")
        return "diagnostic_negative" if is_cleared else "excluded"
    if carried(follow_up, exam.side) in MALIGNANT:
        return "interval_cancer"
    later = [*(e for e in mammograms if e.purpose == "screening"), *diagnostics, *ultrasounds]
    return "screen_negative" if any(366 <= e.day - exam.day <= 1461 for e in later) else "excluded"


def time_to_cancer(her, exam, rules):
    """`event` and `days`, for her and for each breast."""
    times = {f"{name}{suffix}": None for name in ("event", "days") for suffix in ("", *BREASTS)}
    hers = cancers(her, rules)
    if not is_screen(her, exam) or her.earlier_cancer or any(c.day < exam.day for c in hers):
        return times
    sixes = [other.day for other in dated_exams(her) if category(other) == "6"]
    if any(day <= exam.day for day in sixes) or has_undated_cancer(her, rules):
        return times

    if rules.follow_up == "last-exam":
        end = max(other.day for other in dated_exams(her))
    else:
        ends = [rules.registry_complete]
        if rules.registry_complete is None:
            ends = [max(other.day for other in screens(her)) + rules.round_days, rules.data_end]
        end = min(day for day in [*ends, left_on(her)] if day is not None)
    counted = [c for c in hers if c.day <= end or rules.follow_up == "last-exam"]
    if exam.day > end or (not counted and any(day <= end for day in sixes)):
        return times

    for suffix, breast in {"": None, **BREASTS}.items():
        days = [cancer.day for cancer in counted if breast in (None, cancer.side)]
        in_doubt = any(not c.side and all(c.day < day for day in days) for c in counted)
        if breast and (breast not in imaged(exam) or in_doubt):
            continue
        times[f"event{suffix}"] = bool(days)
        times[f"days{suffix}"] = min(days, default=end) - exam.day
    return times
