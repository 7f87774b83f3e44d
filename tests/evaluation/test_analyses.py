"""A study's harder tests, learning curve and review of errors, and its files for the paper."""

import shutil

import numpy as np
import pandas as pd
import pytest
from making import IDS_ONLY, TINY, by_name, scatter, tiny
from PIL import Image

import skinfold
from skinfold import InputError
from skinfold.commands.request import resolve
from skinfold.datasets.tables.conditions import matching
from skinfold.members.frozen import cross_fitting
from skinfold.members.frozen.member import FrozenMember
from skinfold.results.fits import SavedFits


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """24 patients at three sites. Patient 0 is seen again later, and elsewhere."""
    rows = [
        (f"{n}.png", "ab"[n % 2], f"p{n}", ["Lagos", "Lima", "Oslo"][n % 3], f"{n + 1:02}/03/2024") for n in range(24)
    ]
    rows += [("later.png", "a", "p0", "lima", "01/01/2025"), ("again.png", "b", "p3", "Lagos", "")]
    rows += [("moved.png", "b", "p3", "Oslo", "")]
    root = scatter(tmp_path_factory.mktemp("sites"), *(row[0] for row in rows))
    pd.DataFrame(rows, columns=["image", "label", "patient", "Source", "date"]).to_csv(root / "t.csv", index=False)
    return root


def test_a_date_reserves_whole_groups_and_a_column_makes_the_folds(sites, tmp_path):
    study = skinfold.run(sites, tmp_path / "run", **tiny(IDS_ONLY, holdout="date >= 2024-03-19", folds_by="source"))
    fold = by_name(study.images, "fold")
    assert {name for name in fold if fold[name] == 0} == {"0.png", "later.png", *(f"{n}.png" for n in range(18, 24))}
    assert all(fold[f"{n}.png"] == 1 + n % 3 for n in range(1, 18)) and fold["moved.png"] == 1
    assert study.provenance["recipe"]["folds"] == 3 and len(study.tested("holdout")) == 8
    assert set(study.subgroups.query("split == 'cv'")["subgroup"]) == {"Lagos", "Lima", "Oslo"}
    assert "2024" not in study.report.read_text(encoding="utf-8").partition("<body>")[2].replace("et al. 2024", "")


def test_a_class_that_the_holdout_lacks_is_named(sites, tmp_path, capsys):
    skinfold.run(sites, tmp_path / "run", **tiny(IDS_ONLY, holdout="patient=p4", folds=3) | {"quiet": False})
    assert 'The holdout has no image of "b"' in capsys.readouterr().out


def test_the_datas_own_test_set_can_be_the_holdout(tmp_path):
    names = [
        f"{part}/{label}/{n}.png"
        for part, count in [("train", 5), ("Test_set", 2)]
        for label in "ab"
        for n in range(count)
    ]
    audit = skinfold.audit(
        scatter(tmp_path / "data", *names),
        tmp_path / "out",
        settings=IDS_ONLY | {"holdout_by": "split=test"},
        quiet=True,
    )
    assert audit.images["fold"].eq(0).tolist() == audit.images["path"].str.contains("Test_set").tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": "source=Lagso"}, 'Did you mean "Lagos"'),
        ({"holdout": "date"}, "quotation marks"),
        ({"holdout": "date>=2030-01-01"}, "no image has"),
        ({"holdout": "date>=March"}, "YYYY-MM-DD"),
        ({"holdout": "source>=3"}, "is not a number"),
        ({"holdout": "given_label=a"}, "is in the holdout"),
        ({"folds_by": "date"}, "blank for 2 images"),
        ({"folds_by": "given_label", "holdout": "given_label=a"}, "2 to 30 values"),
        ({"folds_by": "source", "folds": 3}, "leave out --folds"),
        ({"baseline": "source,agee"}, 'no column "agee"'),
    ],
)
def test_a_test_that_cannot_be_made_is_refused_before_training(sites, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        skinfold.run(sites, tmp_path / "run", **tiny(IDS_ONLY, **options))
    assert not (tmp_path / "run").exists()


def test_dates_are_read_either_way_round_but_never_guessed():
    def after(*dates):
        return matching(pd.DataFrame({"d": dates}), "d>=2024-03-01", "--holdout").tolist()

    assert after("02/04/2024", "13/01/2024", "") == after("04/02/2024", "01/13/2024", "NA") == [True, False, False]
    assert after("2024-03-01 09:30:00", "2024/02/29") == [True, False]
    assert after("1 March 2024", "Feb 29, 2024", "02-Mar-2024") == [True, False, True]
    with pytest.raises(InputError, match="day or the month"):
        after("02/04/2024", "03/01/2024")


def test_share_holds_nothing_private_and_scores_to_the_same_table(study, dataset, tmp_path):
    for file in (study.folder / "share").iterdir():
        assert not any(each in file.read_text("utf-8") for each in ("synthetic", "P00", "g0000", dataset.parent.name))
    assert "--set resamples=200" in (study.folder / "share/README.txt").read_text(encoding="utf-8")
    again = skinfold.score(study.folder / "share", tmp_path / "out", settings={"resamples": 200}, quiet=True)
    pd.testing.assert_frame_equal(again.metrics, study.metrics, atol=1e-9)
    pd.testing.assert_frame_equal(
        again.comparisons, study.comparisons.query("fold == 'all'"), atol=1e-9, check_dtype=False
    )
    assert not np.allclose(
        again.predictions["p_even spot"], study.predictions["p_even spot"]
    )  # not in the files' order


def test_the_paper_has_every_table_and_figure_of_the_report(study):
    paper, page = study.folder / "paper", study.report.read_text(encoding="utf-8")
    assert len(list(paper.glob("tables/*.csv"))) == len(list(paper.glob("tables/*.tex"))) == page.count("<table")
    assert len(list(paper.glob("figures/*.svg"))) == page.count("<img") == len(list(paper.glob("figures/*.png")))
    with Image.open(paper / "figures/roc.png") as png:
        assert (png.size, round(png.info["dpi"][0])) == ((1500, 1500), 300)
    auc = study.metric("auc")
    assert pd.read_csv(paper / "tables/main-results.csv", index_col=0)["AUC"]["ensemble"].startswith(
        f"{auc['value']:.3f} ({auc['ci_low']:.3f}–"
    )
    methods = (paper / "methods.txt").read_text(encoding="utf-8")
    assert all(each in methods for each in ("5 folds", "64 pixels", "test_resnet (random weights)", "200 bootstrap"))
    checklist = pd.read_csv(paper / "tables/tripod-ai-checklist.csv", index_col=0)["Here"]
    assert len(checklist) == 52 and "5 folds" in checklist["12a"] and checklist["17"] == "For the authors."


def test_the_learning_curve_ends_at_the_reported_auc(study):
    curve = study.learning_curve
    assert curve["share"].tolist() == [0.125, 0.25, 0.5, 1] and curve["groups"].is_monotonic_increasing
    assert curve["auc"].iloc[-1] == pytest.approx(study.metric("auc")["value"]) and curve["auc"].is_unique


def test_a_report_can_be_added_to_without_training_and_errors_are_explained_by_their_own_fold(
    study, dataset, tmp_path, monkeypatch, page
):
    fits, member, predict = set(), SavedFits.member, FrozenMember.predict_pixels
    monkeypatch.setattr(cross_fitting, "train_heads", None)
    monkeypatch.setattr(SavedFits, "member", lambda self, fit, name: member(self, fit, name) | {"fit": fit})
    monkeypatch.setattr(
        FrozenMember,
        "predict_pixels",
        lambda self, fitted, squares: fits.add(fitted["fit"]) or predict(self, fitted, squares),
    )
    again = skinfold.run(dataset, shutil.copytree(study.folder, tmp_path / "run"), **TINY, subgroups="given_label")
    assert set(again.subgroups["subgroup"]) == set(study.class_names)
    assert not list(again.folder.glob("paper/figures/*"))  # this run drew none, and the earlier ones are stale

    surest = again.mistakes.drop_duplicates("group")[:12]
    assert fits == {f"fold-{fold}" for fold in surest["fold"]}
    page.goto(again.review.as_uri())
    cards = page.locator(".errors").first.locator(".error")
    assert cards.count() == len(surest) > 0 and cards.locator(".enlarge img").count() == 2 * len(surest)
    assert f"predicted {surest['predicted'].iloc[0]} ({surest['p_predicted'].iloc[0]:.3f})" in cards.first.inner_text()


def test_a_saved_recipe_compares_within_folds_once_it_is_given_folds_by(tmp_path):
    (tmp_path / "recipe.toml").write_text(resolve(tmp_path, None, {}).recipe.to_toml())
    given = {"recipe": tmp_path / "recipe.toml", "folds_by": "site"}
    assert resolve(tmp_path, None, given).recipe.analysis.within_folds
