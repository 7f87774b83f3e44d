"""The model card: which model this is, which estimate applies to it, and its limits. As safe to send as the report."""

import re

from skinfold.errors import counted
from skinfold.model.bundle import Card
from skinfold.report.sentences.findings import cautions
from skinfold.report.sentences.performance import outcome_sentences, performance_sentences, title
from skinfold.results.names import CV, HOLDOUT
from skinfold.results.types import Study


def model_card(study: Study) -> Card:
    classes, sources = study.classes, study.provenance["sources"]
    counts = ", ".join(f'"{name}" {images:,}' for name, images in zip(classes["class"], classes["images"], strict=True))
    has_referral = bool(study.referral_scope.classes)
    referred = "An image that is unlike the training images, or cannot be read, is always referred."
    sections = {
        "The model": model_sentences(study),
        "Data": [
            f"The study had {counted(len(study.originals), 'original image')} in "
            f"{counted(study.originals['group'].nunique(), 'independent group')}, from "
            f"{counted(len(sources), 'source')}: {counts}."
        ],
        "Measured performance": performance_sentences(study),
        "When it does not answer": [*outcome_sentences(study), *abstention_notes(study), *[referred] * has_referral],
        "Limits": [
            "Do not use it to diagnose or to rule out a disease.",
            "It knows only these classes, and gives one of them to any other condition that looks like them.",
            "Its probabilities assume the mix of classes in these data. Where a class is rarer, they are too high.",
            "Another clinic, camera or range of skin tones may lower its accuracy. Test it there first.",
        ],
        "Licences": [
            *_licences(study),
            "Pretrained weights may also be bound by the terms of the images that they learnt from. ImageNet's allow "
            "only non-commercial research, and timm advises assuming that they apply.",
            "The terms of this study's own images may also limit how this model is used.",
        ],
    }
    return Card(title=title(study), cautions=list(cautions(study)), sections=sections)


def model_sentences(study: Study) -> list[str]:
    """Which model is in model/, and which figures apply to it."""
    model, fit, tuned = study.provenance["model"], study.provenance["final_model"], study.provenance["fine_tuned"]
    has_holdout = study.predictions["split"].eq(HOLDOUT).any()
    members = ", ".join(
        f"{name} ({'fine-tuned' if name in tuned else 'frozen'}, weight {each['weight']:.2f})"
        for name, each in model["members"].items()
    )
    if tuned:
        tested = study.of_split(study.outcomes, CV)
        tested = tested[tested["fold"].eq(int(fit.removeprefix("fold-")))]
        which = f"the ensemble of {fit.replace('-', ' ')}, which was the best of the folds on validation"
        own = (
            f"On its own test fold it was right on {tested['label'].eq(tested['predicted']).mean():.1%} of "
            f"{counted(len(tested), 'image')}."
        )
    else:
        which = "each fold's procedure, fitted again on all the data" + " outside the holdout" * int(has_holdout)
        own = "It has not itself been tested."
    return [
        f"The final model is {which}: {members}.",
        "The cross-validation estimates the procedure, not this very model. "
        + (
            "The holdout tested this very model."
            if has_holdout
            else f"{own} The validate command tests it on other data."
        ),
        *[f"There is no model/ folder, because {model.get('failure')}."] * ("failure" in model),
    ]


def abstention_notes(study: Study) -> list[str]:
    how = (
        "the validation images also chose its epochs and calibration"
        if study.provenance["fine_tuned"]
        else "its limits come from cross-fitted models, not from the refitted one"
    )
    return [
        f"That coverage is approximate for the final model, since {how}.",
        "It can be far lower on images from elsewhere, and an image that is not called unlike may still be of "
        "something that the model has never seen.",
    ]


def card_markdown(card: Card) -> str:
    def text(sentence: str) -> str:
        return re.sub(r"([\\`*\[\]<>&#|~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(sentence.split()))

    parts = [f"# Model card: {text(card.title)}", "skinfold is research software, not a medical device."]
    parts += [*(f"> {text(each)}" for each in card.cautions)]
    for heading, sentences in card.sections.items():
        parts += [f"## {heading}", "\n".join(f"- {text(each)}" for each in sentences)]
    return "\n\n".join(parts) + "\n"


def _licences(study: Study) -> list[str]:
    given, sentences = study.provenance["recipe"]["weights"], []
    for name, member in study.provenance["model"]["members"].items():
        if name not in given:
            sentences.append(f"{study.provenance['weights'][name]['timm']}: {member['licence']}, according to timm.")
        else:
            sentences.append(
                f"{name}: {'random weights' if given[name] == 'random' else 'a local file, of unknown licence'}."
            )
    return sentences
