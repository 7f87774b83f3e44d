"""A new kind of member needs one class, and no other change."""

import numpy as np
import pytest
import torch
from making import tiny

import skinfold
from skinfold import InputError
from skinfold.datasets.synthetic import draw_dataset
from skinfold.images.decoys import decoys
from skinfold.images.store import square_view
from skinfold.members.base import Graphs, Member, Output
from skinfold.members.export import head_graph, network_graph
from skinfold.members.ood import OodScorer, fit_ood_scorer


class Texture(torch.nn.Module):
    def features(self, images):
        return torch.cat([images.mean(dim=(2, 3)), images.std(dim=(2, 3))], dim=1)


class NearestMean(Member):
    """The nearer class mean, by each colour's mean and spread."""

    learner = "nearest_mean"

    def fit(self, split, images):
        features, training = self.features(self.squares(images)), split.training

        def fitted(own):
            by_class = [features[own.rows[own.labels == each]] for each in range(len(images.classes))]
            means = [each.sum(axis=0) / max(1, len(each)) for each in by_class]
            drawn = self.features(decoys(self.context.recipe.image_size))
            scorer = fit_ood_scorer(features[own.rows], drawn, file_changes=features[:0])
            return {"means": np.array(means)} | scorer.arrays()

        logits, ood = np.empty((len(training.rows), len(images.classes))), np.empty((len(training.rows), 2))
        for left_out in (training.inner == fold for fold in np.unique(training.inner)):
            found = self.output(fitted(training.only(~left_out)), features[training.rows[left_out]])
            logits[left_out], ood[left_out] = found.logits, found.ood
        whole, wanted = fitted(training), np.isin(training.rows, split.held_out.rows)
        held_out, test = Output(logits[wanted], ood[wanted]), self.output(whole, features[split.test])
        return whole | held_out.arrays("held_out") | test.arrays("test")

    def predict(self, fitted, images, with_ood):
        return self.output(fitted, self.features(self.squares(images)))

    def predict_pixels(self, fitted, squares):
        return self.output(fitted, self.features(squares)).logits

    def export(self, fitted):
        head = head_graph(lambda features: self.logits(fitted, features), OodScorer.saved(fitted))
        return Graphs(network_graph(Texture(), self.context.recipe.image_size), head)

    def squares(self, images):
        view = square_view(self.context.recipe.image_size)
        return np.stack([self.context.store.get(view, key)["rgb"] for key in images.keys])

    def features(self, squares):
        return Texture().features(torch.tensor(squares).permute(0, 3, 1, 2).float()).numpy()

    def logits(self, fitted, features):
        return -(features[:, None] - torch.tensor(fitted["means"])).square().sum(dim=2) / 1000

    def output(self, fitted, features):
        logits = self.logits(fitted, torch.tensor(features)).double().numpy()
        return Output(logits, OodScorer.saved(fitted).of(features))


def with_a_toy(learner="nearest_mean", **keywords):
    options = tiny({"members.toy.learner": learner, "precision": "fp32"}, folds=3, **keywords)
    return options | {"backbones": [*options["backbones"], "toy"]}


def test_a_toy_member_trains_joins_the_ensemble_and_predicts(dataset, tmp_path):
    study = skinfold.run(dataset, tmp_path / "run", **with_a_toy(holdout=0.2))
    assert study.choices.query("model == 'toy'")["weight"].gt(0.01).all()
    assert study.predictions.query("model == 'toy'")["path"].nunique() == len(study.originals)
    assert len(study.learning_curve) > 1 and len(study.naive)

    model, tested = skinfold.load_model(study.folder), study.tested()
    assert "toy (nearest_mean" in " ".join(model.card.sections["The model"])
    assert model.predict(tested["path"]).filter(like="p_").to_numpy() == pytest.approx(
        tested.filter(like="p_").to_numpy(), abs=1e-4
    )

    draw_dataset(tmp_path / "other", patients=6, seed=1)
    external = skinfold.validate(study.folder, tmp_path / "other", tmp_path / "out", ids="separate", quiet=True)
    assert "toy" in external.models and not external.provenance["run"]["by_graphs"]
    assert skinfold.plan(dataset, **with_a_toy()).seconds["heads"] > 0


def test_a_mistyped_learner_is_refused_with_the_nearest(dataset, tmp_path):
    with pytest.raises(InputError, match=r'no learner "finetuned"\. Did you mean "finetune"'):
        skinfold.run(dataset, tmp_path / "run", **with_a_toy("finetuned"))
