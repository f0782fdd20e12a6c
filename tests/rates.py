"""The rates of a two-by-two table, by their definitions."""


def rates_of(tn, fp, fn, tp):
    total = tn + fp + fn + tp
    return {
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "ppv": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "fpr": fp / (tn + fp),
        "fnr": fn / (tp + fn),
        "flag_rate": (tp + fp) / total,
        "detection_rate": tp / total,
    }
