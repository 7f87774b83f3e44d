import shutil

import pandas as pd
import pytest
from making import IDS_ONLY, by_name, photograph, save, scatter, tiny, with_figures

import skinfold
from skinfold import InputError
from skinfold.report.review import write_review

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
