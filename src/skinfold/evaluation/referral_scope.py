"""Which of a study's classes its referral rule covers."""

import pandas as pd

from skinfold.datasets.labels.classes import find_class, is_negative, require_known
from skinfold.datasets.labels.diagnoses import Nature, cancer_name, class_for, is_cancer, kind_of, nature_of
from skinfold.decisions.referral import Scope
from skinfold.recipe.settings import Recipe


def referral_scope(images: pd.DataFrame, classes: list[str], recipe: Recipe, must_know: bool = True) -> Scope:
    """`images` has each one's label, subclass and given_label. Unless told what they are, unknown classes are refused.

    A class whose own name says nothing is a cancer if all that was merged into it is.
    """
    named, exact = recipe.referral.malignant, recipe.referral.classes
    labels = images[["label", "subclass", "given_label"]].drop_duplicates()
    for name in named:
        if not any(class_for(each, [name]) for each in labels.to_numpy().flat):
            find_class(name, {*classes, *labels["subclass"]}, "--malignant")

    def own_nature(name: str) -> Nature | None:
        return Nature.MALIGNANT if class_for(name, named) else nature_of(name)

    def nature(name: str, column: str) -> Nature | None:
        merged = {own_nature(each) for each in labels["given_label"][labels[column].eq(name)]}
        is_clear = None not in merged and (Nature.MALIGNANT not in merged or len(merged) == 1)
        return own_nature(name) or (max(filter(None, merged), default=None) if is_clear else None)

    natures = {name: nature(name, "subclass") for name in labels["subclass"]}
    cancers = labels["subclass"].map(natures).eq(Nature.MALIGNANT)
    if recipe.positive and len(classes) == 2:
        is_positive = labels["label"].eq(classes[1])
        covered = classes[1:] if cancers[is_positive].any() else classes[:1] if cancers[~is_positive].all() else []
        must_be_known = labels["subclass"][is_positive | recipe.detected.is_any_cancer]
    else:
        covered = [name for name in classes if nature(name, "label") is Nature.MALIGNANT]
        must_be_known = labels["subclass"]
    rest = [name for name in classes if len(classes) == 2 and is_negative(name) and not nature_of(name)]
    is_malignant = cancers | labels["given_label"].map(is_cancer)
    if exact is not None:
        covered = [find_class(name, classes, "referral.classes") for name in exact]
        covered += [name for name in classes if class_for(name, named)]
    elif must_know and not named and is_malignant.any():
        require_known({name for name in must_be_known if not natures[name] and name not in rest})

    covered = [name for name in classes if name in covered and set(covered) != set(classes)]
    uncovered = labels["given_label"][is_malignant & ~labels["label"].isin(covered)]
    is_open = bool(rest) and not recipe.detected.is_any_cancer and not nature(rest[0], "label")
    precancers = [name for name in classes if name not in covered and nature_of(name) is Nature.PREMALIGNANT]
    if recipe.detected.is_any_cancer:
        left = labels["given_label"][~labels["label"].isin(covered)]
        kinds = {kind_of(each) or "premalignant" for each in left if nature_of(each) is Nature.PREMALIGNANT}
        precancers += sorted(kinds)
    is_open = is_open and bool(covered) and rest[0] not in covered
    names = sorted(set(map(cancer_name, uncovered)))
    return Scope(classes=covered, uncovered=names, rest=rest[0] if is_open else "", precancers=precancers)
