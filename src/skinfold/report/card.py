"""The model card: which model this is, which estimate applies to it, and its limits. As safe to send as the report."""

import re

from skinfold.errors import counted
from skinfold.model.bundle import Card
from skinfold.report.sentences import external, findings, inputs, performance
from skinfold.report.templating import passages
from skinfold.results.names import SYNTHETIC
from skinfold.results.types import Adaptation, Study


def model_card(study: Study) -> Card:
    sections = passages("card.txt", {"study": study, "performance": performance, "inputs": inputs})
    return Card(title=performance.title(study), cautions=list(findings.cautions(study)), sections=sections)


def card_markdown(card: Card) -> str:
    def text(sentence: str) -> str:
        return re.sub(r"([\\`*\[\]<>&#|~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(sentence.split()))

    parts = [f"# Model card: {text(card.title)}", "skinfold is research software, not a medical device."]
    parts += [*(f"> {text(each)}" for each in card.cautions)]
    for heading, sentences in card.sections.items():
        parts += [f"## {heading}", "\n".join(f"- {text(each)}" for each in sentences)]
    return "\n\n".join(parts) + "\n"


def adapted_card(result: Adaptation, original: Card) -> Card:
    """The original's sections stay as a record of where the model came from. Its figures no longer apply."""
    tested, run = result.tested(), result.provenance["run"]
    noun = f"local {result.unit.replace('image', 'photograph')}"
    counts = ", ".join(f'"{name}" {count:,}' for name, count in tested["label"].value_counts().items())
    came_from = [
        f'It was adapted from the model "{original.title}" (fingerprint {run["data_fingerprint"][:12]}), on '
        f"{counted(len(tested), noun)} in {counted(tested['group'].nunique(), 'group')}: {counts}."
    ]
    came_from += [
        f"Before that: {each}"
        for key in ("Where it came from", "The model", "Data")
        for each in original.sections.get(key, [])[: 1 if key == "The model" else None]
    ]
    limits = [each for each in original.sections.get("Limits", []) if "probabilities" not in each]
    sections = {
        "Where it came from": [*came_from, *inputs.what_a_case_is(result)],
        **{key: each for key, each in original.sections.items() if key == "The pictures that it expects"},
        "Measured performance": [*external.verdict(result), "These figures are from cross-validation at this clinic."],
        "When it does not answer": performance.outcome_sentences(result),
        "Limits": limits,
        "Licences": original.sections.get("Licences", []),
    }
    cautions = [each for each in original.cautions if each == SYNTHETIC or each.startswith("Random weights")]
    cautions = list(dict.fromkeys([*cautions, *findings.cautions(result)]))
    return Card(title=f"{performance.title(result)}, adapted", cautions=cautions, sections=sections)
