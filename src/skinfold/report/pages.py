"""report.html: one self-contained page, with nothing in it that identifies an image or a person."""

import base64
from typing import Any

from skinfold.files import write_atomic
from skinfold.report.card import model_card
from skinfold.report.paper import write_paper
from skinfold.report.sentences import (
    audit,
    external as external_sentences,
    findings,
    inputs,
    performance as sentences,
    threats,
)
from skinfold.report.tables import checklist, data, external, folds, members, performance, use
from skinfold.report.templating import passages, templates
from skinfold.results.types import Adaptation, Audit, Results, Scores, Study, Validation

# The first kind that fits gives the page, and the paragraphs of its methods.
_PAGES: dict[type[Results], tuple[str, list[str]]] = {
    Study: ("study", ["grouping", "training", "decisions", "statistics"]),
    Validation: ("validation", ["validation", "statistics"]),
    Adaptation: ("adaptation", ["adaptation", "statistics"]),
    Scores: ("imported", ["imported", "statistics"]),
    Audit: ("audit", ["grouping"]),
}
_SENTENCES = {
    "external": external_sentences,
    "audit": audit,
    "findings": findings,
    "inputs": inputs,
    "performance": sentences,
    "threats": threats,
}
_TABLES = {
    "performance": performance,
    "use": use,
    "data": data,
    "folds": folds,
    "members": members,
    "external": external,
}


def write_report(result: Results) -> None:
    """The report and, if there are predictions, paper/ with the same tables, figures and methods."""
    page, paragraphs = next(layout for kind, layout in _PAGES.items() if isinstance(result, kind))
    context: dict[str, Any] = _TABLES | {"say": _SENTENCES, "result": result, "page": page, "colours": {}}
    context |= {"recipe": result.recipe if page != "imported" else None, "is_binary": len(result.class_names) == 2}
    methods = [" ".join(templates.get_template(f"methods/{name}.txt").render(context).split()) for name in paragraphs]
    figures = {}
    if isinstance(result, Scores):
        from skinfold.report.figures import gallery, style  # an audit need not wait for matplotlib

        figures = {name: style.rendered(figure) for name, figure in gallery.draw_all(result).items()}
        context["colours"] = style.model_colours(result)
        answers = passages("checklist.txt", context)
        context |= {"answers": answers, "checklist": checklist.tripod(answers)}
    context["card"] = model_card(result).sections if isinstance(result, Study) else {}
    context["figures"] = {name: base64.b64encode(svg).decode() for name, (svg, _) in figures.items()}
    context["shown_tables"] = []  # the page adds each table that it shows, so that paper/ has the same ones
    html = templates.get_template(f"{page}.html").render(context, methods=methods)
    if isinstance(result, Scores):
        write_paper(result.folder, context["shown_tables"], figures, methods)
    write_atomic(result.report, html)
