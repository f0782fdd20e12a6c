"""From an archive and from EMBED's tables to a labelled cohort, at two sizes ten times apart."""

import made_up
import pydicom
from timing import command, scratch, timed

from mammokit import api


def read_headers(folder):
    for path in folder.rglob("*.dcm"):
        pydicom.dcmread(path, stop_before_pixels=True)


def index():
    print(
        "| Files | pydicom loop | `index` | Ratio | `api.index` | Second run |\n" + "|---" * 6 + "|"
    )
    for files in (2_000, 20_000):
        archive, out = made_up.archive(scratch(), files), scratch() / "cohort"
        loop = timed(read_headers, archive)[0]
        seconds = command("index", archive, "--out", out)[0]
        call = timed(api.index, archive, out=out)[0]
        again = timed(api.index, archive, out=out, empty_cache=False)[0]
        times = " s | ".join(f"{each:.1f}" for each in (call, again))
        print(f"| {files:,} | {loop:.1f} s | {seconds:.1f} s | {loop / seconds:.1f} | {times} s |")


def embed():
    print(
        "\n| Exams | Files listed | `import embed` | `label` | Peak memory |\n" + "|---" * 5 + "|"
    )
    for with_images in (False, True):
        for exams in (40_000, 400_000):
            source, out = made_up.embed(scratch(), exams, with_images), scratch() / "cohort"
            reading, first = command("import", "embed", source, "--out", out, memory=True)
            labelling, second = command("label", out, memory=True)
            print(
                f"| {exams:,} | {round(6.4 * exams) * with_images:,} | {reading:.1f} s | "
                f"{labelling:.1f} s | {max(first, second):.1f} GB |"
            )


if __name__ == "__main__":
    index()
    embed()
