"""Combining the members that each split trained. Test labels never reach a fit."""

from dataclasses import dataclass, replace

import numpy as np

from skinfold.decisions.abstention import Abstention
from skinfold.decisions.decider import Decider
from skinfold.decisions.scores import merit, validation_scores
from skinfold.files import Arrays
from skinfold.study.fits import HeldOut, SavedFits
from skinfold.study.recipe import Recipe
from skinfold.study.sides import Split

Results = dict[tuple[str, str], Arrays]  # by the split's and the backbone's name


@dataclass(frozen=True)
class Ensemble:
    """A split's fitted model. The logits are members x rows x classes."""

    split: Split
    decider: Decider
    held_out_logits: np.ndarray
    test_logits: np.ndarray

    def save(self, fits: SavedFits, groups: np.ndarray, recipe: Recipe, classes: list[str]) -> None:
        """`groups` has every row's number."""
        held_out, probabilities = self.split.held_out, self.decider.probabilities(self.held_out_logits)[-1]
        fits.save_held_out(self.split.name, HeldOut(probabilities, held_out.labels, groups[held_out.rows]))
        fits.save_decider(self.split.name, self.decider, classes, recipe.backbones)


def fit_ensemble(split: Split, results: Results, recipe: Recipe, plain: bool = False) -> Ensemble:
    """With `plain`, from the logits of each image as it is, without other views."""

    def logits(name: str) -> np.ndarray:
        members = [results[split.name, backbone] for backbone in recipe.backbones]
        return np.stack([member.get(f"{name}_plain", member[name]) if plain else member[name] for member in members])

    held_out, seed = logits("held_out"), split.tuning.seed if split.tuning else recipe.seed
    decider = Decider.fit(held_out, split.held_out.labels, recipe.policy, seed)
    return Ensemble(split, decider, held_out, logits("test"))


def with_abstention(ensemble: Ensemble, results: Results, groups: np.ndarray, recipe: Recipe) -> Ensemble:
    """`groups` has every row's."""
    decider, held_out = ensemble.decider, ensemble.split.held_out
    probabilities = decider.probabilities(ensemble.held_out_logits)[-1]
    novelty = decider.novelty(by_member(results, ensemble.split, "held_out_novelty", recipe))
    fitted = Abstention.fit(
        probabilities, novelty, held_out.labels, groups[held_out.rows], recipe.abstention, recipe.seed
    )
    return replace(ensemble, decider=replace(decider, abstention=fitted))


def by_member(results: Results, split: Split, name: str, recipe: Recipe) -> np.ndarray:
    return np.stack([results[split.name, backbone][name] for backbone in recipe.backbones])


def best_on_validation(ensembles: list[Ensemble], recipe: Recipe) -> Ensemble:
    def rank(ensemble: Ensemble) -> tuple[float, float]:
        probabilities = ensemble.decider.probabilities(ensemble.held_out_logits)[-1]
        scores = validation_scores(probabilities, ensemble.split.held_out.labels, recipe.policy.targets)
        return merit(scores, recipe.finetune.monitor)

    return max(ensembles, key=rank)


def out_of_fold(by_fold: list[Ensemble]) -> tuple[np.ndarray, np.ndarray]:
    """Every row's probabilities and predicted class, by model, from the fold that tested it."""
    probabilities, predicted = zip(*(each.decider.apply(each.test_logits) for each in by_fold), strict=True)
    order = np.argsort(np.concatenate([each.split.test for each in by_fold]))
    return np.concatenate(probabilities, axis=1)[:, order], np.concatenate(predicted, axis=1)[:, order]
