"""Writes the demo's project, but never over a real one."""

from pathlib import Path

from featurestore.errors import UserError
from featurestore.onboarding.demo.simulation import simulate
from featurestore.project import PROJECT_FILE, read_project_text
from featurestore.raw.ledger import last_ledger
from featurestore.storage.publishing import disk_errors


def set_up_demo(folder: Path, store: Path) -> None:
    text = read_project_text(Path(__file__).parent)
    project_file = folder / PROJECT_FILE
    other_project = project_file.exists() and read_project_text(folder) != text
    if other_project or last_ledger(store).project_text not in ("", text):
        raise UserError(
            f"{folder} already holds a project or a warehouse that is not the demo's, and it is "
            "left as it is. Choose another folder: `fs -C demo demo`."
        )
    with disk_errors(folder):
        files = folder / "warehouse" / "simulated"
        files.mkdir(parents=True, exist_ok=True)
        for name, rows in simulate().items():
            rows.write_csv(files / f"{name}.csv", datetime_format="%Y-%m-%dT%H:%M:%S%:z")
        project_file.write_text(text, encoding="utf-8")
