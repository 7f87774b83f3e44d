"""What is safe to send holds nothing about one person."""

import numpy as np
import pandas as pd
import pytest
from making import IDS_ONLY, scatter, with_figures

import skinfold

HOSPITAL = "University Teaching Hospital of the Northern Province, Department of Dermatology"
NAMES = ["Alpha Placeholder", "Beta Placeholder", "Gamma Placeholder"]


def sendable(folder):
    files = [folder / "report.html", *(folder / "paper").rglob("*.*")]
    return "".join(path.read_text(errors="replace") for path in files if path.suffix != ".png").lower()


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder, row = tmp_path_factory.mktemp("privacy"), np.arange(120)
    table = pd.DataFrame({"image": row, "patient": row // 2, "label": row // 2 % 2, "p_1": np.linspace(0.1, 0.9, 120)})
    table = table.assign(
        sex=np.where(row < 60, "F", "M"), site=np.where(row % 4 < 2, HOSPITAL, "arm"), age=50 + row // 6
    )
    people = np.array(NAMES)[row // 40]
    table = table.assign(seen_by=np.char.lower(people), who=people, clinic=np.where(row < 20, "Dr Delta", "East"))
    table.loc[:1, ["sex", "age"]] = "Placeholder", 99
    table.loc[2:9, "site"] = "Epsilon"  # four patients
    table.to_csv(folder / "p.csv", index=False)
    with with_figures():
        options = {"subgroups": ["seen_by", "who", "clinic"], "settings": {"resamples": 100}, "quiet": True}
        return skinfold.score(folder / "p.csv", folder / "scores", **options)


def levels(result, column):
    return result.characteristics["subgroup"][result.characteristics["column"].eq(column)].tolist()


def test_a_value_that_under_five_patients_share_is_not_shown(result):
    assert levels(result, "sex") == ["female", "male", "other values"]
    assert levels(result, "age") == ["40 to under 60", "60 to under 80", "other values"]
    assert not [name for name in ("placeholder", "epsilon", "delta") if name in sendable(result.folder)]


def test_people_go_by_numbers_however_many_patients_share_them(result):
    assert levels(result, "seen_by") == levels(result, "who") == ["person 1", "person 2", "person 3"]
    assert levels(result, "clinic") == ["East", "person 1"]


def test_a_long_value_that_many_share_is_shown(result):
    assert levels(result, "site") == ["arm", HOSPITAL, "other values"] and HOSPITAL in result.report.read_text()


def test_an_audit_does_not_show_a_name_typed_as_a_label(tmp_path):
    data = scatter(tmp_path / "photos", *(f"nevus/{n}.png" for n in range(6)), "Placeholder/1.png")
    audit = skinfold.audit(data, tmp_path / "audit", settings=IDS_ONLY, quiet=True)
    assert "placeholder" not in sendable(audit.folder) and "nevus" in sendable(audit.folder)
