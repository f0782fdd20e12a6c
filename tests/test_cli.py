import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from conftest import ROOT
from dicom_files import write_dicom

from mammokit import api
from mammokit.cli.main import COMMANDS
from mammokit.cli.reasons import print_reasons


def test_every_command_is_a_python_call_and_is_documented():
    manual = (ROOT / "docs/commands.md").read_text()
    for command in COMMANDS:
        assert callable(
            getattr(api, {"import": "import_dataset"}.get(command, command.replace("-", "_")))
        )
        assert f"`{command} " in manual or f"`{command}`" in manual


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "mammokit", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", finished.stderr, re.MULTILINE))
    assert "typer" in imported and not imported & {"numpy", "pandas", "pydantic", "torch"}


def test_the_base_install_works_without_pytorch(tmp_path):
    script = """
import sys
sys.modules["torch"] = None
from mammokit import api
api.import_dataset("manifest", api.simulate("a", women=30, visits=1, height=64), out="c")
api.audit("a/truth.csv", cohort="c", predicted="density", out="r", resamples=50)
try:
    api.predict("density-base", "c")
except api.MammokitError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "pip install '.[models]'" in printed and (tmp_path / "r/report.html").exists()


@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("commands", "report/report.html"),
        ("risk", "report/report.html"),
        ("volumes", "report/report.html"),
        ("records", "unmatched.csv"),
        ("analysts-guide", "report/report.html"),
    ],
)
def test_the_guides_commands_run_as_written(mammokit, tmp_path, monkeypatch, page, result):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    guide = (ROOT / f"docs/{page}.md").read_text().partition("```sh\n")[2].partition("```")[0]
    for line in guide.replace("\\\n", " ").splitlines():
        status, printed = mammokit(*shlex.split(line)[1:])
        assert status == 0, printed
    assert (tmp_path / result).exists()


def test_the_python_example_runs_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    api.simulate("phantoms", women=20, visits=1, height=64)
    manual = (ROOT / "docs/commands.md").read_text()
    exec(manual.partition("```python\n")[2].partition("```")[0], {})
    assert "95% interval" in capsys.readouterr().out and (tmp_path / "report/report.html").exists()


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )


def test_predict_says_how_to_give_a_view_that_headers_lack(mammokit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dicom(tmp_path / "archive/a.dcm", ViewPosition=None)
    assert "--metadata" in mammokit("predict", "density-base", "archive", "--out", "a.csv")[1]
    (tmp_path / "views.csv").write_text("path,view\narchive/a.dcm,CC\n")
    mammokit("index", "archive", "--metadata", "views.csv", "--out", "cohort")
    printed = mammokit("predict", "density-base", "cohort", "--out", "a.csv")[1]
    assert "1 exam scored" in printed and "--metadata" not in printed


def test_the_printed_reasons_add_up_to_the_rows_without_a_result(capsys):
    print_reasons("Not scored", pd.Series([*"aaabcdefgh", None], dtype="string"))
    counts = re.findall(r"\((\d+)\)", capsys.readouterr().out)
    assert list(map(int, counts)) == [3, 1, 1, 1, 1, 3]


def test_help_cuts_no_commands_summary_short(mammokit, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in mammokit("--help")[1].partition("Commands:")[2]


def test_the_demo_ends_in_four_reports(tmp_path):
    detection, risk, audit, study = api.demo(tmp_path / "demo", women=30)
    assert "Cancer detection audit" in detection.read_text() and "isk audit" in risk.read_text()
    assert "Breast density audit" in audit.read_text() and "Multisite" in study.read_text()


def test_the_doctor_passes_and_names_a_remedy_when_a_check_fails(mammokit, monkeypatch, tmp_path):
    assert mammokit("doctor")[0] == 0
    (tmp_path / "file").touch()
    monkeypatch.setenv("MAMMOKIT_CACHE", str(tmp_path / "file"))
    status, printed = mammokit("doctor")
    assert status == 1 and re.search("FAILED Cache.*Set MAMMOKIT_CACHE", printed)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("index nowhere --out c", "nowhere is not a folder"),
        ("import embedd x --out c", "manifest, mirai, rsna"),
        ("render mine.csv --out a.png", "not a DICOM"),
        ("simulate a --women 0", "women"),
        ("simulate . --women 1", "--force"),
        ("label {cohort}", "no clinical records"),
        ("import manifest mine.csv --out c --encoding klingon", "such as utf-8"),
        ("split .", "not a cohort"),
        ("export {cohort} pictures --out a.csv", "Unknown table"),
        ("export {cohort} exams --out mine.csv", "--force"),
        ("export {cohort} exams --out a.doc", ".parquet"),
        ("train nothing {cohort} --out m", "density, density-base"),
        ("train density {cohort} --out m --set epochs", "KEY=VALUE"),
        ("predict nothing {cohort} --out a.csv", "density-base"),
        ("predict density-base {cohort} --split tests --out a.csv", "It has: test, train"),
        ("predict density-base . --out a.csv", "no DICOM images"),
        ("audit nothing.csv --out r", "does not exist"),
        ("audit mine.csv --out r", "--score for detection"),
        ("audit mine.csv --cohort {cohort} --predicted note --out r", "Check --cohort"),
        ("study density {cohort} --out s --set draws=0", "draws"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(
    mammokit, cohort, tmp_path, monkeypatch, line, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("exam_id,note\n1,mine\n")
    status, printed = mammokit(*line.format(cohort=cohort).split())
    assert status == 2 and message in printed
    assert [path.name for path in tmp_path.iterdir()] == ["mine.csv"]
    assert (tmp_path / "mine.csv").read_text().endswith("mine\n")
