from pathlib import Path

from mammokit import api
from mammokit.cli.options import Force, OutFolder, Workers


def command(out: OutFolder = Path("demo"), workers: Workers = None, force: Force = False) -> None:
    """Run the whole flow on simulated data, with no download."""
    for report in api.demo(out, workers=workers, force=force):
        print(report.resolve())
