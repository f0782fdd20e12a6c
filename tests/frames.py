"""Tables as plain lists, to compare with what is written out in a test."""


def rows(table, *columns):
    picked = table[list(columns)].astype(object)
    return picked.where(picked.notna(), None).to_numpy().tolist()
