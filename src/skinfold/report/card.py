"""The model card: which model this is, which estimate applies to it, and its limits. As safe to send as the report."""

import re

from skinfold.model.bundle import Card
from skinfold.report.sentences import findings, performance
from skinfold.report.templating import passages
from skinfold.results.types import Study


def model_card(study: Study) -> Card:
    sections = passages("card.txt", {"study": study, "performance": performance})
    return Card(title=performance.title(study), cautions=list(findings.cautions(study)), sections=sections)


def card_markdown(card: Card) -> str:
    def text(sentence: str) -> str:
        return re.sub(r"([\\`*\[\]<>&#|~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(sentence.split()))

    parts = [f"# Model card: {text(card.title)}", "skinfold is research software, not a medical device."]
    parts += [*(f"> {text(each)}" for each in card.cautions)]
    for heading, sentences in card.sections.items():
        parts += [f"## {heading}", "\n".join(f"- {text(each)}" for each in sentences)]
    return "\n\n".join(parts) + "\n"
