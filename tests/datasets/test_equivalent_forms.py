"""One study, written out in many forms that mean the same, gives the same labels and groups or is refused."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from reading import read

from skinfold import InputError
from skinfold.datasets.labels.diagnoses import name_key
from skinfold.leakage.groups import tied_by_ids

SPELLINGS = {
    "MEL": ["melanoma", "Melanoma", "MELANOMA ", "MEL", "malignant melanoma"],
    "NV": ["nevus", "Naevus", "NV", " nevus", "Melanocytic nevus"],
    "BCC": ["BCC", "bcc", "Basal cell carcinoma", "basal_cell_carcinoma"],
}
SEEDS = range(120)
HEADINGS = {
    "image": ["image", "File name", "IMAGE_ID", "photo", "Bild"],
    "label": ["label", "Diagnosis", "dx", "CLASS", "choice"],
    "patient": ["patient_id", "Patient", "Subject ID", "patientID", "MRN"],
    "lesion": ["lesion_id", "Lesion no.", "LesionID"],
}
LAYOUTS = [  # each table's columns
    [["image", "label", "patient"]],
    [["image", "lesion", "label", "patient"]],
    [["image", "label"], ["image", "patient"]],
    [["image", "lesion", "label"], ["lesion", "patient"]],
    [["image", "lesion", "patient"], ["lesion", "label"]],
    [["image", "lesion"], ["lesion", "label"], ["lesion", "patient"], ["patient"]],
    [["image", "patient"]],  # with class folders
]


class Form:
    def __init__(self, seed, root):
        self.random, self.root = np.random.default_rng(seed), root
        patients = np.sort(self.random.integers(1, 14, 20))
        labels = self.random.permutation(np.resize(list(SPELLINGS), 20))
        lesions = np.repeat(np.arange(20), self.random.integers(1, 3, 20))
        self.truth = pd.DataFrame({"lesion": lesions + 1, "patient": patients[lesions], "label": labels[lesions]})
        self.truth["image"] = self.random.permutation(len(lesions)) + 1

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def write(self):
        layout, name = self.one_of(*LAYOUTS), self.one_of("IMG_{:04}", "{}", "{:03}", "photo {}")
        folder = self.one_of("images", "visit{visit}", "a/b", "") if any("label" in t for t in layout) else "{label}"
        self.schemes = {
            "patient": self.one_of("{:03}", "P{:02}", "{}", "4512000{:05}"),
            "lesion": self.one_of("L{}", "{:04}"),
        }
        self.paths = {}
        for row in self.truth.itertuples():
            path = Path(folder.format(visit=row.image % 2, label=row.label), name.format(row.image) + ".jpg")
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(str(row.image))
            self.paths[row.image] = path
        tables = []
        for columns in layout:
            rows = self.truth[columns].drop_duplicates()
            rows = self.one_of(rows, rows.sample(frac=1, random_state=self.random))
            tables += map(self.typed, self.one_of([rows], [rows], [rows[:9], rows[9:]]))
        order = self.random.permutation(len(tables))
        if self.random.random() < 0.15:
            self.save_workbook("all.xlsx", [tables[n] for n in order])
        else:
            for number, table in zip(order, tables, strict=True):
                self.save(f"table {number}", table)

    def typed(self, rows):
        table = {"id": range(1, len(rows) + 1)} if self.random.random() < 0.2 else {}
        for name, column in rows.items():
            heading = self.one_of(*HEADINGS[name][:-1] * 6, HEADINGS[name][-1])
            if name == "image":
                style = self.one_of(lambda p: p.name, lambda p: p.stem, Path.as_posix, lambda p: f"C:\\old\\{p.name}")
                table[heading] = self.as_a_spreadsheet_may([style(self.paths[each]) for each in column])
            elif name == "label" and self.random.random() < 0.3:
                yes, no = self.one_of(("X", ""), ("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"))
                table |= {self.one_of(*SPELLINGS[each]): np.where(column.eq(each), yes, no) for each in SPELLINGS}
            elif name == "label":
                table[heading] = [self.one_of(*SPELLINGS[each]) for each in column]
            else:
                ids = pd.Series(self.as_a_spreadsheet_may(list(map(self.schemes[name].format, column))), dtype=str)
                is_once = name == "patient" and len(rows.columns) > 1 and column.is_monotonic_increasing
                ids = self.one_of(ids, ids, ids.str.lower(), ids.mask(ids.duplicated() & is_once, ""))
                table[heading] = ids.tolist()
        if "patient" in rows:
            table[self.one_of("Age (y)", "age")] = (rows["patient"] + 30).tolist()
        table = pd.DataFrame(table).astype(str)
        return table[self.random.permutation(table.columns)]

    def as_a_spreadsheet_may(self, texts):
        if not all(map(str.isdecimal, texts)) or self.random.random() < 0.6:
            return texts
        return [f"{int(each):.5E}" if len(each) > 11 else str(int(each)) for each in texts]

    def save(self, name, table):
        suffix, delimiter = self.one_of((".csv", ","), (".csv", ";"), (".txt", "\t"), (".xlsx", ""), (".jsonl", ""))
        if suffix == ".xlsx":
            return self.save_workbook(name + suffix, [table])
        with (self.root / (name + suffix)).open("w", encoding=self.one_of("utf-8", "utf-8-sig"), newline="") as stream:
            if suffix == ".jsonl":
                return stream.writelines(json.dumps(row) + "\n" for row in table.to_dict("records"))
            return csv.writer(stream, delimiter=delimiter).writerows(self.with_a_title(table))

    def save_workbook(self, name, tables):
        book = openpyxl.Workbook(write_only=True)
        for table in tables:
            sheet = book.create_sheet()
            for row in self.with_a_title(table):
                sheet.append(row)
        book.save(self.root / name)

    def with_a_title(self, table):
        return [*self.one_of([], [["Our clinic"], []]), list(table), *table.to_numpy().tolist()]


def test_every_form_gives_the_same_labels_and_groups_or_a_refusal(tmp_path):
    refusals = []
    for seed in SEEDS:
        form = Form(seed, tmp_path / str(seed))
        form.write()
        try:
            images = read(form.root).images
        except InputError as error:
            refusals.append(str(error))
            continue
        numbers = [int(Path(path).read_text()) for path in images["path"]]
        assert sorted(numbers) == sorted(form.truth["image"]), seed
        truth = form.truth.set_index("image").loc[numbers]
        assert images["label"].map(name_key).tolist() == truth["label"].map(name_key).tolist(), seed
        groups, patients = tied_by_ids(images), truth["patient"].to_numpy()
        assert ((groups[:, None] == groups) == (patients[:, None] == patients)).all(), seed
    assert len(refusals) < len(SEEDS) / 2
    assert all(re.search(r"--[a-z]+|formatted as text", each) for each in refusals)
