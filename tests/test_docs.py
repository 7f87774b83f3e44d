import io
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from making import BACKBONES, TINY_FLAGS, TINY_SETTINGS, lesions, photograph, save, with_figures
from PIL import ImageOps

import skinfold
from skinfold.cli.commands import app
from skinfold.commands import adapt, request
from skinfold.datasets import walk
from skinfold.datasets.tables import reader
from skinfold.evaluation.imported import cases
from skinfold.images import decode
from skinfold.recipe.files import load_recipe
from skinfold.splits import checks
from skinfold.web import guards

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}


def blocks(page, language):
    return "".join(re.findall(f"```{language}\n(.*?)```", PAGES[ROOT / page], re.DOTALL))


def commands(page):
    lines = (shlex.split(line, comments=True) for line in blocks(page, "sh").replace("\\\n", "").splitlines())
    return [words[1 : [*words, ">"].index(">")] for words in lines if words[:1] == ["skinfold"]]


def all_flags(command):
    own = {flag for param in command.params for flag in param.opts if flag.startswith("--")}
    return own.union(*map(all_flags, getattr(command, "commands", {}).values()))


def follow(guide, steps=slice(None)):
    """Run a guide's commands, with tiny backbones."""
    for words in commands(f"docs/guides/{guide}.md")[steps]:
        app(words + TINY_FLAGS * (words[0] == "run"), standalone_mode=False)


def check_files(guide, *tables):
    """Each output that a guide names exists, and its CSV examples are headed as `tables` are, in order."""
    text = PAGES[ROOT / f"docs/guides/{guide}.md"]
    named = re.findall("`((?:runs|audits|scores)/.*?)`", text)
    assert named and [name for name in named if not Path(name).exists()] == []
    for example, path in zip(re.findall("```csv\n(.*?)```", text, re.DOTALL), tables, strict=True):
        real = pd.read_excel(path, engine="openpyxl") if path.endswith(".xlsx") else pd.read_csv(path)
        assert list(pd.read_csv(io.StringIO(example))) == list(real)


def check_printed(guide, printed):
    """The tables that a guide quotes have the terminal's headings and rows. Numbers and backbones differ."""

    def words(line):
        return re.findall(r"\b[A-Za-z]\w*", line)

    quoted = [line for line in blocks(f"docs/guides/{guide}.md", "text").splitlines() if re.search(r"\S  +\S", line)]
    lines = [words(line) for line in printed.splitlines()]
    assert quoted and [line for line in quoted if "_" not in line and words(line) not in lines] == []


def draw(folder, labels, first_seed):
    """An unrelated photograph for each label, in class folders."""
    return [save(photograph(n), Path(folder, label, f"{folder}{n}.jpg")) for n, label in enumerate(labels, first_seed)]


@pytest.fixture
def photos(dataset, tmp_path, monkeypatch):
    """The examples' folder, with tiny backbones."""
    load, small = request.load_recipe, TINY_SETTINGS | {"backbones": BACKBONES, "head.epochs": 1}
    monkeypatch.setattr(request, "load_recipe", lambda name, given: load(name, small | given))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").symlink_to(dataset)


def test_the_api_examples_run(photos):
    made = {}
    with with_figures():
        exec(blocks("docs/api.md", "python"), made)
    assert Path("roc.png").exists() and made["answer"].status
    pd.testing.assert_frame_equal(made["again"].metrics, made["study"].metrics, check_dtype=False)


def test_the_guide_to_a_first_study(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    own = draw("photos", ["Monkeypox", "Chickenpox", "Monkeypox", "Measles", "Normal"] * 6, 0)
    save(ImageOps.mirror(photograph(0)), Path("photos/Monkeypox/mirrored.jpg"))
    for label in ("Monkeypox", "Chickenpox"):
        save(photograph(50), Path("photos", label, "disputed.jpg"))
    save(photograph(60), Path("new-photos/a.jpg"))
    draw("other-clinic", ["Monkey Pox", "Others"] * 2, 100)
    save(photograph(2).resize((200, 200)), Path("other-clinic/Monkey Pox/seen.jpg"))

    follow("first-study")

    check_files("first-study", "answers.csv")
    check_printed("first-study", capsys.readouterr().out)
    classes = skinfold.open_study("runs/first").classes.set_index("class")
    assert classes["images"].to_dict() == {"other": 18, "Monkeypox": 12} and classes["copies"].sum() == 1
    assert [Path(path).name for path in pd.read_csv("runs/first/rejected.csv")["path"]] == ["disputed.jpg"] * 2
    assert "data:image/jpeg" not in Path("runs/first/report.html").read_text(encoding="utf-8")
    assert "data:image/jpeg" in Path("runs/first/review.html").read_text(encoding="utf-8")
    assert len(pd.read_csv("answers.csv")) == len(skinfold.load_model("runs/first/model").predict("new-photos")) == 1
    external = skinfold.open_validation("runs/external")
    assert [Path(path).name for path in external.overlap["run_path"]] == [own[2].name]
    assert dict(external.contrast[["on", "images"]].to_numpy()) == {"cv": 30, "with_overlap": 5, "external": 4}


def test_the_guides_to_a_cancer_study_and_its_paper(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cancers, others = ["basal cell carcinoma", "melanoma"], ["nevus", "benign keratosis", "actinic keratosis"]
    rows = [
        (path.name, path.parent.name, f"L{n}", 30 + n, ["female", "male"][n % 2], ["trunk", "hand", "foot"][n % 3])
        for n, path in enumerate(draw("clinic", (cancers + others) * 6, 0))
    ]
    columns = ["image", "diagnosis", "lesion_id", "age", "sex", "site"]
    pd.DataFrame(rows, columns=columns).to_excel("clinic/lesions.xlsx", index=False)
    save(photograph(60), Path("new-photos/a.jpg"))
    Path("new-photos/broken.jpg").write_bytes(b"not a picture")

    follow("cancer-from-a-spreadsheet")

    check_files("cancer-from-a-spreadsheet", "clinic/lesions.xlsx")
    assert '"malignant" holds 12 images' in capsys.readouterr().out
    study = skinfold.open_study("runs/cancer")
    assert set(study.images.query("label == 'malignant'")["given_label"]) == set(cancers)
    assert set(study.referral_metrics["rule"]) == {"predicted_class", "referral"}
    assert set(study.original_classes["class"]) == set(others)
    assert 0.05 in set(study.predictive_values["prevalence"])
    assert set(study.subgroups["column"]) == {"age", "sex", "site"} and study.subgroups["small"].all()
    answers = pd.read_csv("referrals.csv").set_index("status")
    assert answers["risk"].count() == 1 and answers.loc["unreadable", "refer"] == 1

    with with_figures():
        follow("paper", slice(1))
    follow("paper", slice(1, None))

    paper = Path("runs/cancer/paper")
    check_files("paper", f"{paper}/tables/characteristics.csv")
    check_printed("paper", capsys.readouterr().out)
    assert "baseline" in (paper / "tables/paired-comparisons.csv").read_text(encoding="utf-8")
    assert "age, sex, site" in (paper / "methods.txt").read_text(encoding="utf-8")
    assert all(path.with_suffix(".tex").exists() for path in paper.glob("tables/*.csv"))
    assert all(path.with_suffix(".png").exists() for path in paper.glob("figures/*.svg"))
    assert not pd.read_csv("runs/cancer/share/predictions.csv")["path"].str.contains("clinic").any()
    own, shared = (
        pd.read_csv(f"{folder}/metrics.csv", index_col=["model", "metric"])["value"].sort_index()
        for folder in ("runs/cancer", "scores")
    )
    pd.testing.assert_series_equal(own, shared)
    assert own["ensemble", "log_loss"] == pytest.approx(study.metric("log_loss")["value"])


def test_the_guide_to_your_clinic(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    draw("home", ["MEL", "NV", "BKL"] * 8, 0)
    app(["run", "home", "--out", "ham", "--quiet", *TINY_FLAGS], standalone_mode=False)
    Path("ham/model").rename("ham-model")
    rows = [
        (path.name, path.parent.name, f"L{n}", 30 + n, ["female", "male"][n % 2], 2 + n % 2)
        for n, path in enumerate(draw("clinic", ["melanoma", "nevus", "benign keratosis"] * 7, 100))
    ]
    columns = ["image", "diagnosis", "lesion_id", "age", "sex", "skin_tone"]
    pd.DataFrame(rows, columns=columns).to_excel("clinic/lesions.xlsx", index=False)
    save(photograph(60), Path("new-photos/a.jpg"))

    follow("your-clinic", slice(-1))

    check_files("your-clinic", "clinic/lesions.xlsx")
    check_printed("your-clinic", capsys.readouterr().out)
    assert '"MEL" 7.0%' in Path("runs/our-clinic/model/MODEL_CARD.md").read_text(encoding="utf-8")
    changes = skinfold.open_adaptation("runs/our-clinic").changes.query("metric == 'referral_recall'")
    assert set(changes["subgroup"]) > {""} and len(pd.read_csv("answers.csv")) == 1
    assert "Check this label" not in Path("runs/as-it-is/review.html").read_text(encoding="utf-8")


def test_the_guide_to_lesions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, (folder, count) in enumerate({"milk10k": 36, "test": 5}.items()):
        table = lesions(Path(folder), count, seed) / "metadata.csv"
        pd.read_csv(table).rename(columns={"age": "age_approx"}).to_csv(table, index=False)
    table.rename("MILK10k_Test_Metadata.csv")

    follow("lesions", slice(-1))

    check_files("lesions", "milk10k/metadata.csv")
    assert "Each case is a lesion, and there are 36" in capsys.readouterr().out
    assert list(pd.read_csv("submission.csv")) == ["lesion_id", "MEL", "NV", "BCC"]
    assert list(pd.read_csv("answers.csv")["lesion_id"]) == [f"L1x{number}" for number in range(5)]


def test_the_guide_to_backbones(dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("photos").symlink_to(dataset)
    save(photograph(60), Path("new-photos/a.jpg"))
    for name, words in zip(BACKBONES, commands("docs/guides/backbones.md"), strict=False):
        small = [f"--set=weights.{name}=random", "--set=image_size=64", "--set=resamples=100", "--folds=2"]
        app([*words[:3], name, *words[4:], *small], standalone_mode=False)

    follow("backbones", slice(2, None))

    check_files("backbones")
    printed = capsys.readouterr().out
    assert re.search('"clip" .* "dino": the difference in AUC', printed) and "path,label,group,similarity" in printed
    assert Path("features.npz").exists()


def test_the_guide_to_duplicates(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    draw("msld", ["Monkey Pox", "Others"] * 6, 0)
    draw("msid", ["Monkeypox", "Chickenpox"] * 6, 100)
    save(photograph(1), Path("msld/Others/again.jpg"))
    save(photograph(100).resize((200, 200)), Path("msid/Chickenpox/disputed.jpg"))
    save(photograph(0).crop((30, 20, 230, 210)), Path("msid/Monkeypox/crop.jpg"))

    follow("duplicates", slice(1))

    check_files("duplicates", "audits/mpox/pairs.csv", "audits/mpox/tables/overlap.csv")
    check_printed("duplicates", capsys.readouterr().out)
    audit = skinfold.open_audit("audits/mpox")
    assert dict(audit.pairs[["kind", "label_conflict"]].to_numpy()) == {"identical": 0, "copy": 1, "related": 0}
    assert len(audit.rejected) == 2 and list(audit.overlap["related"]) == [1, 1]
    originals = audit.images.query("role == 'original'")
    assert originals["fold"].nunique() == 5 and originals.groupby("group")["fold"].nunique().max() == 1

    audit.pairs.query("kind == 'related'")[["path_a", "path_b"]].assign(decision="reject").to_csv(
        "review.csv", index=False
    )
    follow("duplicates", slice(1, None))

    assert list(skinfold.open_audit("audits/mpox").overlap["related"]) == [0, 0]


def test_every_command_in_the_docs_parses_and_its_settings_exist():
    found = [words for page in PAGES for words in commands(page)]
    assert len(found) > 30
    for words in found:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        given = command.make_context(command.name, list(words)).params
        if given.get("recipe") in skinfold.recipes():
            backbones = {"backbones": given["backbones"]} if given.get("backbones") else {}
            load_recipe(given["recipe"], backbones | dict(each.split("=") for each in given["settings"] or ()))


def test_every_link_leads_somewhere():
    changelog = ROOT / "CHANGELOG.md"
    for page, text in (PAGES | {changelog: changelog.read_text(encoding="utf-8")}).items():
        for target, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            headings = re.findall("(?m)^#+ (.*)", PAGES.get(path, ""))
            assert path.exists(), (page, target)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in ["", *anchors], (page, target, anchor)


def test_the_readme_links_to_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [page for page in PAGES if f"]({page.relative_to(ROOT).as_posix()})" not in readme] == [ROOT / "README.md"]


def test_the_limits_are_the_codes():
    for stated in [
        f"{decode.MAX_PIXELS // 10**6} megapixels, read from its header, and {decode.MAX_FILE_BYTES >> 30} GiB",
        f"{reader.MAX_TABLE_BYTES >> 20} MiB, {reader.MAX_ROWS // 10**6} million rows",
        f"and {reader.MAX_CELLS // 10**6} million",
        f"{walk.MAX_DEPTH} deep",
        f"At least {adapt.FEWEST_GROUPS} groups of the model's classes, and at most {adapt.MOST_IMAGES:,} images",
        f"2 to {checks.MAX_CLASSES} ",
        f"`score` | {cases.MAX_MODELS} ",
        f"{guards.MAX_UPLOAD_BYTES >> 20} MiB and {guards.MAX_FILES} files",
    ]:
        assert stated in PAGES[ROOT / "docs/limits.md"]


def test_every_output_is_documented(study):
    outputs = PAGES[ROOT / "docs/outputs.md"]
    for path in [*study.folder.glob("[!.]*"), *study.folder.glob("tables/*")]:
        assert f"`{path.relative_to(study.folder).as_posix()}{'/' if path.is_dir() else '`'}" in outputs


def test_every_public_name_is_documented():
    prose = re.sub("```.*?```", "", PAGES[ROOT / "docs/api.md"], flags=re.DOTALL)
    spans = re.findall("`(.*?)`", prose)
    for name in skinfold.__all__:
        # A function must be shown as a call, since `run` or `predict` alone may be an argument or a command.
        wanted = name if isinstance(getattr(skinfold, name), type) else rf"{name}\(.*\)"
        assert any(re.fullmatch(wanted, span) for span in spans), name


def test_every_flag_is_documented():
    flags = all_flags(typer.main.get_command(app))
    assert {"--version", "--out", "--most-nevi"} <= flags
    assert flags - set(re.findall(r"--\w[\w-]*", "".join(PAGES.values()))) == set()
