"""Combining the members that each split trained. Test labels never reach a fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skinfold.decisions.abstention import Abstention
from skinfold.decisions.cases import CaseSpec, Part
from skinfold.decisions.ensemble import Decision, Ensemble
from skinfold.decisions.referral import Referral, Scope
from skinfold.decisions.scores import merit, validation_scores
from skinfold.files import Arrays
from skinfold.members.base import Output
from skinfold.recipe.settings import Recipe
from skinfold.results.fits import SavedFits
from skinfold.results.names import CV
from skinfold.results.predictions import Tested
from skinfold.splits.cohort import Cohort
from skinfold.splits.training_sets import Split


@dataclass(frozen=True)
class FittedSplit:
    """Each member's fit on one split, and the ensemble of them."""

    split: Split
    parts: list[Part]
    fits: list[Arrays]
    ensemble: Ensemble
    held_out: Output
    test: Output

    @classmethod
    def of(cls, split: Split, fits: list[Arrays], recipe: Recipe, spec: CaseSpec, plain: bool = False) -> Self:
        """With `plain`, from the logits of each image as it is, without test-time augmentation."""
        outputs = (Output.stack([Output.read(fit, name) for fit in fits]) for name in ("held_out", "test"))
        held_out, test = (Output(each.plain) if plain and each.plain is not None else each for each in outputs)
        seed = split.tuning.seed if split.tuning else recipe.seed
        parts = spec.parts(recipe.backbones)
        ensemble = Ensemble.fit(
            held_out.logits, split.held_out.labels, recipe.policy, seed, [each.input for each in parts]
        )
        return cls(split, parts, fits, ensemble, held_out, test)

    @property
    def held_out_probabilities(self) -> np.ndarray:
        return self.ensemble.decide(self.held_out.logits).probabilities

    def with_abstention(self, groups: np.ndarray, recipe: Recipe) -> Self:
        """`groups` has every row's."""
        assert self.held_out.ood is not None
        ood, own = self.ensemble.ood_scores(self.held_out.ood), self.split.held_out
        stated = self.held_out_probabilities
        fitted = Abstention.fit(stated, ood, own.labels, groups[own.rows], recipe.abstention, recipe.seed)
        return replace(self, ensemble=replace(self.ensemble, abstention=fitted))

    def tested(self, cohort: Cohort) -> Tested:
        images, members = cohort.folded.iloc[self.split.test], [each.name for each in self.parts]
        return Tested(CV, images, cohort.classes, members, self.ensemble, self.test.logits, self.test.ood)


def best_on_validation(candidates: list[FittedSplit], recipe: Recipe) -> FittedSplit:
    def rank(each: FittedSplit) -> tuple[float, float]:
        scores = validation_scores(each.held_out_probabilities, each.split.held_out.labels, recipe.policy.targets)
        return merit(scores, recipe.finetune.monitor)

    return max(candidates, key=rank)


def out_of_fold(by_fold: list[FittedSplit]) -> Decision:
    """The ensemble's answer for every row, from the fold that tested it."""
    probabilities, predicted = zip(*(each.ensemble.decide(each.test.logits) for each in by_fold), strict=True)
    order = np.argsort(np.concatenate([each.split.test for each in by_fold]))
    return Decision(np.concatenate(probabilities)[order], np.concatenate(predicted)[order])


def fit_referral(saved: SavedFits, fit: str, scope: Scope, classes: list[str], recipe: Recipe) -> Referral | None:
    """From the fit's saved held-out predictions, so that the rule can change without training. It is saved too."""
    held_out, covered, rule = saved.held_out(fit), [classes.index(name) for name in scope.classes], None
    if covered:
        sensitivity = recipe.referral.sensitivity
        rule = Referral.fit(held_out.probabilities, held_out.labels, held_out.groups, covered, sensitivity)
    saved.save_ensemble(fit, replace(saved.ensemble(fit), referral=rule), classes, recipe.backbones)
    return rule
