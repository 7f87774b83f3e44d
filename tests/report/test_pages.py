import re
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from making import IDS_ONLY, by_name, photograph, save, scatter, tiny, with_figures
from playwright.sync_api import expect
from scipy.special import expit, logit, softmax
from serving import served

import skinfold
from skinfold import InputError
from skinfold.leakage import groups
from skinfold.report.review import write_review
from skinfold.report.sentences.threats import threats

SCRIPT = "<img src=x onerror=alert(1)>"


@pytest.fixture
def audit(tmp_path):
    """Two links: one within a class, and one whose labels conflict."""
    for seed, labels in enumerate([("a", "a"), ("a", SCRIPT)]):
        save(photograph(seed), tmp_path / f'data/{labels[0]}/="{seed}",é.jpg')
        save(photograph(seed).crop((40, 30, 220, 210)), tmp_path / f"data/{labels[1]}/crop{seed}.jpg")
    return skinfold.audit(tmp_path / "data", tmp_path / "audit", quiet=True)


def test_the_report_opens_with_the_answer_and_draws_its_figures(study, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(study.report.as_uri())
    assert f"AUC was {study.metric('auc')['value']:.3f}" in page.inner_text(".answer")
    assert page.inner_text("body").count("not a medical device") == 1
    assert page.eval_on_selector_all("figure img", "all => all.map(img => img.naturalWidth > 0)") == [True] * 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_report_holds_nothing_private(study, dataset):
    text = study.report.read_text(encoding="utf-8")
    for private in [
        "synthetic_0",
        "synthetic.csv",
        ">P00",
        "patient_id",
        str(dataset.parent),
        "image/jpeg",
        "image/png",
    ]:
        assert private not in text


def test_class_names_stay_text(tmp_path, page):
    labels = [SCRIPT, "$x^$", "黑色素瘤", "=1+1"]
    data = scatter(tmp_path / "data", *(f"{label}/{n}.png" for label in labels for n in range(5)))
    with with_figures():
        study = skinfold.run(data, tmp_path / "run", **tiny(IDS_ONLY))
    page.goto(study.report.as_uri())
    assert all(label in page.inner_text("body") for label in labels)
    assert (
        page.eval_on_selector_all("img", "all => all.map(img => img.naturalWidth > 0)")
        == [True] * len(list(study.folder.glob("paper/figures/*.svg")))
        != []
    )
    assert set(skinfold.load_model(study.folder).classes) == set(labels)
    assert r"\<img" in (study.folder / "model/MODEL_CARD.md").read_text(encoding="utf-8")
    assert ",=1+1" not in (study.folder / "predictions.csv").read_text(encoding="utf-8")
    assert set(skinfold.open_study(study.folder).predictions["label"]) == set(labels)


def test_a_link_rejected_on_the_page_is_obeyed_even_after_a_move(audit, page, tmp_path):
    page.goto(audit.review.as_uri())
    first = page.locator(".link").first
    assert "Labels conflict" in first.inner_text() and SCRIPT in first.inner_text()
    assert first.locator("polygon").count() == 2
    first.get_by_text("Reject").click()
    page.reload()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "saved.csv")

    moved = shutil.move(tmp_path / "data", tmp_path / "moved")
    for review in (tmp_path / "saved.csv", None):  # the second time, the folder remembers
        again = skinfold.audit(moved, audit.folder, review=review, quiet=True)
        assert (again.images["group"].nunique(), again.pairs["label_conflict"].tolist()) == (3, [0])
    page.goto(again.review.as_uri())
    assert page.locator('.link[data-decision="reject"]').count() == 1


def test_a_typed_review_adds_a_link_and_mistakes_are_named(audit, tmp_path):
    def reviewed(*row):
        pd.DataFrame([row], columns=["Path A", "Path B", "Decision"]).to_csv(
            tmp_path / "typed.csv", sep=";", index=False
        )
        return skinfold.audit(tmp_path / "data", audit.folder, review=tmp_path / "typed.csv", quiet=True)

    paths = by_name(audit.images, "path")
    with pytest.raises(InputError, match="Write accept or reject"):
        reviewed(paths["crop0.jpg"], paths["crop1.jpg"], "maybe")
    with pytest.raises(InputError, match="not among the images"):
        reviewed(paths["crop0.jpg"], "typo.jpg", "accept")
    joined = reviewed(paths["crop0.jpg"], paths["crop1.jpg"], "Accept")
    assert joined.images["group"].nunique() == 1 and "manual" in set(joined.pairs["kind"])


def test_ten_thousand_links_are_drawn_a_few_at_a_time_weakest_first(audit, page):
    known = {"source": "s", "given_label": "", "role": "original", "group": "g", "width": 9, "height": 9, "key": "k"}
    images = pd.DataFrame({"path": [f"/{n}.jpg" for n in range(20_000)], **known})
    links = pd.DataFrame({"a": range(0, 20_000, 2), "b": range(1, 20_000, 2), "cluster": range(10_000)})
    links = links.assign(kind="related", score=1 - links["a"] / 40_000, decision="", conflict=False, joined=0)
    write_review(audit, images, links, lambda key: b"", {})
    page.goto(audit.review.as_uri())
    assert "10,000 links" in page.inner_text("#status") and page.locator(".link").count() < 100
    assert "19998.jpg" in page.locator(".link").first.inner_text()
    page.fill("#search", "/777.jpg")
    assert page.locator(".link").count() == 1


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def test_no_decision_is_lost_between_tabs_or_runs(audit, page, tmp_path):
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(audit.review.as_uri())
    page.locator(".link").first.get_by_text("Reject").click()
    file = saved(page, tmp_path / "one.csv")
    other.locator(".link").last.get_by_text("Accept").click()  # while the study runs again
    again = skinfold.audit(tmp_path / "data", audit.folder, review=file, quiet=True)
    page.reload()
    assert sorted(page.locator(".link em").all_inner_texts()) == ["applied", "unsaved"]
    assert sorted(pd.read_csv(saved(page, tmp_path / "two.csv"))["decision"]) == ["accept", "reject"]
    assert "made 2 links between matching images. A review rejected 1" in again.report.read_text(encoding="utf-8")
    page.goto(skinfold.audit(tmp_path / "data", tmp_path / "another", quiet=True).review.as_uri())
    assert "0 decided" in page.inner_text("#status")


def test_the_newest_decision_wins_and_can_be_undone(audit, page, tmp_path, capsys):
    def applied(file):
        return len(skinfold.audit(tmp_path / "data", audit.folder, review=file).pairs)

    for number, (key, links) in enumerate([("r", 1), ("a", 2), ("r", 1), ("u", 2)]):
        page.goto(audit.review.as_uri())
        page.locator(".link", has_text="Labels conflict").press(key)
        assert applied(saved(page, tmp_path / f"{number}.csv")) == links
    assert "Read 1 decision from the review, of which 1 changed a link" in capsys.readouterr().out
    assert applied(tmp_path / "0.csv") == 2 and "this study has a newer decision" in capsys.readouterr().out

    table, paths = pd.read_csv(tmp_path / "1.csv"), by_name(audit.images, "path")
    table.assign(path_a=paths["crop0.jpg"], path_b=paths["crop1.jpg"]).to_csv(tmp_path / "copied.csv", index=False)
    assert applied(tmp_path / "copied.csv") == 3


def test_every_link_can_be_decided_with_one_key_each(audit, page):
    known = {"source": "s", "given_label": "", "role": "original", "group": "g", "width": 9, "height": 9}
    images = pd.DataFrame({"path": [f"/{n}.jpg" for n in range(200)], "key": [f"k{n}" for n in range(200)], **known})
    links = pd.DataFrame({"a": range(150), "b": range(1, 151), "cluster": [n // 5 for n in range(150)]})
    write_review(
        audit,
        images,
        links.assign(kind="related", score=1.0, decision="", conflict=False, joined=0),
        lambda key: b"",
        {},
    )
    page.goto(audit.review.as_uri())
    page.keyboard.type("n" + "ar" * 75)
    assert page.inner_text("#status") == "150 of 150 links shown · 150 decided · 150 unsaved"
    assert page.locator('.link[data-decision="reject"]').count() == 75


def test_what_a_link_holds_together_is_what_removing_it_splits_off():
    random = np.random.default_rng(0)
    images = pd.DataFrame({"ids": [[f"p{n // 2}"] * (n < 10) for n in range(60)], "augmented": False})
    pairs = pd.DataFrame(random.integers(60, size=(55, 2)), columns=["a", "b"])

    def split_off(link):
        own = groups.name_groups(images, pairs.drop(index=link))
        a, b = own[pairs.loc[link]]
        return 0 if a == b else min((own == a).sum(), (own == b).sum())

    expected = [split_off(link) for link in pairs.index]
    assert groups.split_sizes(images, pairs).tolist() == expected and 0 < np.count_nonzero(expected) < 55


def test_a_small_subgroup_that_it_fails_is_the_first_threat(tmp_path):
    tones = ["II"] * 300 + ["VI"] * 16
    labels = ["melanoma", "nevus"] * 150 + ["melanoma"] * 12 + ["nevus"] * 4
    stated = [0.9 if label == "melanoma" and tone == "II" else 0.2 for label, tone in zip(labels, tones, strict=True)]
    pd.DataFrame({"label": labels, "p_melanoma": stated, "skin_type": tones}).to_csv(tmp_path / "t.csv", index=False)
    scored = skinfold.score(tmp_path / "t.csv", tmp_path / "out", quiet=True, settings={"resamples": 200})
    assert 'It did worse for skin_type "VI" (sensitivity 0.000' in threats(scored)[0]


def test_overconfidence_is_a_threat_with_many_classes(tmp_path):
    logits = np.random.default_rng(0).normal(size=(900, 3))
    labels = np.array([*"abc"])[(logits + np.random.default_rng(1).gumbel(size=(900, 3))).argmax(axis=1)]
    stated = pd.DataFrame(softmax(3 * logits, axis=1), columns=["p_a", "p_b", "p_c"])
    stated.assign(label=labels).to_csv(tmp_path / "t.csv", index=False)
    scored = skinfold.score(tmp_path / "t.csv", tmp_path / "out", quiet=True, settings={"resamples": 200})
    sure = (stated.max(axis=1).ge(0.9) & stated.idxmax(axis=1).str[2:].ne(labels)).sum()
    assert "too extreme" in (text := " ".join(threats(scored))) and f"90% sure, on {sure} images" in text


@pytest.mark.parametrize(("shift", "is_a_threat"), [(0.06, False), (0.3, True)])
def test_a_miscalibration_that_a_large_study_is_sure_of_must_also_matter(tmp_path, shift, is_a_threat):
    chances = np.repeat([0.2, 0.4, 0.6, 0.8], 2500)
    labels = np.where(np.tile(np.arange(2500), 4) < 2500 * chances, "melanoma", "nevus")
    stated = pd.DataFrame({"label": labels, "p_melanoma": expit(logit(chances) + shift)})
    stated.to_csv(tmp_path / "t.csv", index=False)
    scored = skinfold.score(tmp_path / "t.csv", tmp_path / "out", quiet=True, settings={"resamples": 200})
    assert scored.calibration.query("`class` == 'melanoma'")["intercept_ci_high"].item() < 0
    assert any("too high" in each for each in threats(scored)) == is_a_threat


def serious_findings(page):
    found = Axe().run(page).response["violations"]
    return {each["id"]: each["nodes"][0]["html"] for each in found if each["impact"] in ("serious", "critical")}


def test_axe_finds_nothing_serious_on_any_page(study, page):
    for file in (study.report, study.review):
        page.goto(file.as_uri())
        assert serious_findings(page) == {}
    with served(study) as (url, _):
        page.goto(url)
        page.set_input_files("#files", [*study.originals["path"][:2], str(study.report)])
        expect(page.locator("#status")).to_contain_text("3 of 3 done")
        assert serious_findings(page) == {}


def test_on_a_phone_row_names_stay_in_view_and_every_link_of_the_navigation_leads_somewhere(study, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(study.report.as_uri())
    table = page.locator(".scroll", has=page.locator("th", has_text="always the commonest class")).first
    assert table.evaluate("it => (it.scrollLeft = 999, it.scrollLeft)") > 100
    assert table.locator("tbody th").first.bounding_box()["x"] >= 0
    targets = [each.get_attribute("href") for each in page.locator("nav a").all()]
    assert {"#calibration", "#leakage"} <= set(targets) and all(page.locator(each).count() == 1 for each in targets)
    page.goto(study.review.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_labels_revised_on_the_page_retrain_the_study_and_the_original_results_stay(tmp_path, page):
    data = scatter(tmp_path / "data", *(f"{label}/{n}.png" for label in "ab" for n in range(12)))
    for path in list(data.glob("*/*.png")):
        shutil.copy(path, path.with_name(f"again {path.name}"))
    options = tiny(IDS_ONLY, folds=2, source_names="My clinic")
    first = skinfold.run(data, tmp_path / "run", **options)
    page.goto(first.review.as_uri())
    wrong, doubtful = (first.confident_errors.iloc[number] for number in range(2))
    card = page.locator(".error").first
    assert wrong["path"] in card.inner_text() and "1 copy" in card.inner_text()
    card.locator(".enlarge").first.click()
    assert page.locator("#large img").bounding_box()["width"] > 600
    page.keyboard.press("Escape")
    card.locator("select").select_option(f"relabel:{wrong['predicted']}")
    page.locator(".error").nth(1).locator("select").select_option("exclude")

    study = skinfold.run(data, first.folder, review=saved(page, tmp_path / "labels.csv"), **options)
    labels = study.tested().set_index("path")["label"]
    assert labels[wrong["path"]] == wrong["predicted"] and doubtful["path"] not in labels and len(study.rejected) == 2
    assert study.tested().merge(first.tested(), on="path").eval("fold_x == fold_y").all()
    table = study.revised_labels.query("metric == 'accuracy'").set_index("labels")
    assert table["cases"].to_dict() == {"original": 24, "revised": 23}
    assert table["value"]["revised"] == pytest.approx(study.metric("accuracy")["value"])
    right = study.tested().merge(first.tested()[["path", "label"]], on="path").eval("predicted == label_y").sum()
    assert round(24 * table["value"]["original"]) - right in (0, 1)
    text = study.report.read_text(encoding="utf-8")
    assert "changed the label of 1 photograph, and left out 1" in text and "ids for My clinic" in text

    again = skinfold.run(data, first.folder, **options)
    pd.testing.assert_frame_equal(again.revised_labels, study.revised_labels, check_dtype=False)
    page.reload()
    for choice in page.locator("h2:text('a review has changed') + div select").all():
        choice.select_option("")
    undone = skinfold.run(data, first.folder, review=saved(page, tmp_path / "undo.csv"), **options)
    assert undone.revised_labels.empty and undone.predictions.equals(first.predictions)


def test_figures_and_paper_need_no_repair(tmp_path):
    classes = [f"Squamous cell carcinoma, {kind} differentiated" for kind in ("well", "poorly")] + [
        *"abcdefghijklmnopqr"
    ]
    random, rows = np.random.default_rng(0), 4 * 207
    stated = pd.DataFrame(random.dirichlet([1] * 20, 2 * rows), columns=[f"p_{name}" for name in classes])
    known = {
        "label": np.resize(classes, rows),
        "image": [f"i{n}" for n in range(rows)],
        "split": np.repeat([*"wxyz"], 207),
    }
    table = pd.concat([pd.DataFrame(known).assign(model=name) for name in "mn"], ignore_index=True).join(stated)
    table.to_csv(tmp_path / "t.csv", index=False)
    with with_figures():
        scored = skinfold.score(tmp_path / "t.csv", tmp_path / "out", quiet=True, settings={"resamples": 100})
        figures = scored.figures()
    assert len({each.get_text() for each in figures["roc"].legends[0].get_texts()}) == 20
    assert len({each.get_text() for each in figures["confusion"].axes[0].get_yticklabels()}) == 20
    boxes = [each.get_window_extent() for each in figures["flow"].axes[0].texts if "207" in each.get_text()]
    assert len(boxes) == 4 and boxes[0].x0 > 0 and all(a.x1 + 20 < b.x0 for a, b in pairwise(boxes))
    tables = {path.stem: path.read_text(encoding="utf-8") for path in (scored.folder / "paper/tables").glob("*.csv")}
    assert [name for name, text in tables.items() if re.search(r"(?m)(^|,)\"?'[-+]", text)] == []
    assert "In brackets is the 95% interval" in tables["main-results"]
