"""report.html: one self-contained page, with nothing in it that identifies an image or a person."""

import base64
import re
from decimal import ROUND_FLOOR, Context
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from skinfold.files import write_atomic
from skinfold.report.benchmark import family_context, fold_context, published_context
from skinfold.report.card import abstention_notes, model_sentences
from skinfold.report.checklist import checklist
from skinfold.report.paper import PAPER, write_paper
from skinfold.report.sentences import performance as sentences
from skinfold.report.sentences.audit import audit_sentences, rejection_counts, source_names
from skinfold.report.sentences.threats import naive_sentences, threats
from skinfold.results.names import LEAST_TO_SHOW, MAJORITY, TITLES, split_title
from skinfold.results.types import Audit, ModelScores, Results, Scores, Study

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("skinfold.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals["titles"] = TITLES
templates.filters["p"] = sentences.p_value
templates.filters["split_title"] = split_title
templates.filters["rows"] = lambda table, split: table[table["split"].eq(split)].to_dict("records")
templates.filters["percent"] = lambda share: f"{100 * share:g}%"
templates.filters["floor"] = lambda value: f"{Context(3, ROUND_FLOOR).create_decimal(value):g}"  # up would miss cases
templates.filters["breakable"] = lambda name: Markup("<wbr>").join(re.split(r"(?<=_)|(?=\.[a-z])", name))
templates.filters["count"] = lambda number: f"{number:,.0f}"
templates.filters["decimal"] = lambda value, places=3: "undefined" if pd.isna(value) else f"{value:z.{places}f}"
templates.filters["setting"] = lambda value: f"{value:.4g}" if isinstance(value, float) else str(value).lower()


def write_report(result: Audit) -> None:
    context = {
        "result": result,
        "recipe": result.provenance["recipe"],
        "cautions": sentences.cautions(result),
        "findings": audit_sentences(result, named=False),
        "sources": source_names(result, named=False),
        "group_sizes": result.originals["group"].value_counts(),
        "rejections": rejection_counts(result.rejected),
        "shown_classes": result.classes if isinstance(result, Study) else _without_rare_labels(result.classes),
    }
    if isinstance(result, Study):
        write_scored(result, "study.html", context | _study_context(result))
    else:
        write_atomic(result.report, templates.get_template("audit.html").render(context))


def _without_rare_labels(classes: pd.DataFrame) -> pd.DataFrame:
    """An audit takes labels as they come, and one that few patients have may be a name or a note."""
    is_shown = classes["groups"].ge(LEAST_TO_SHOW) | classes["class"].eq("")
    return (
        classes.groupby(classes["class"].where(is_shown, "rarer labels"), sort=False)
        .sum(numeric_only=True)
        .reset_index()
    )


def write_scored(result: Scores, template: str, own: dict[str, Any]) -> None:
    """The report, and its tables, figures and methods for the paper. Estimates are keyed by split first."""
    from skinfold.report.figures import gallery  # an audit need not wait for matplotlib
    from skinfold.report.figures.style import model_colours, rendered

    figures = {name: rendered(figure) for name, figure in gallery.draw_all(result).items()}
    ranked = result.of_split(result.metrics).query("metric == 'auc'").set_index("model")["value"]
    ranked = ranked.sort_values(ascending=False, kind="stable")
    lead = result.predictions[result.predictions["model"].eq(result.lead)]
    context = {
        "result": result,
        "analysis": result.provenance["analysis"],
        "heading": sentences.title(result),
        "subject": sentences.subject(result),
        "threats": threats(result),
        "checklist": checklist(result),
        "is_binary": len(result.class_names) == 2,
        "main": result.main_split,
        "splits": sorted(lead["split"].unique(), key=result.main_split.__ne__),
        "models": [result.lead, *ranked.index.drop([result.lead, MAJORITY]), MAJORITY],
        "colours": model_colours(result),
        "metrics": result.metrics.set_index(["split", "model", "metric"]).to_dict("index"),
        "by_class": result.class_metrics.set_index(["split", "model", "class", "metric"]).to_dict("index"),
        "support": lead.groupby(["split", "label"])["group"].agg(images="size", groups="nunique").to_dict("index"),
        "referral": {},
        "figures": {name: base64.b64encode(svg).decode() for name, (svg, _) in figures.items()},
    }
    if isinstance(result, ModelScores):
        context["referral"] = result.referral_metrics.set_index(["split", "rule", "class", "metric"]).to_dict("index")
        context["outcomes"] = result.outcome_metrics.set_index(["split", "class", "metric"]).to_dict("index")
        context["abstaining"] = sentences.outcome_sentences(result)
    page = templates.get_template(template).render(context | own)
    write_paper(result.folder, page, figures)
    write_atomic(result.report, page)


def summary(study: Study) -> list[str]:
    """The terminal's account of a finished study."""
    scores = [*sentences.cautions(study), *sentences.study_sentences(study), *naive_sentences(study)]
    return [*audit_sentences(study, named=True), "", *sentences.metric_lines(study), "", *scores]


def scored_summary(result: Scores, sentences_after: list[str]) -> list[str]:
    """The terminal's account of a validation, or of predictions made elsewhere."""
    aside = [f"Set aside {count:,}: {reason}." for reason, count in rejection_counts(result.rejected)]
    return [*aside, *sentences.metric_lines(result), "", *sentences_after]


def where(result: Results) -> list[str]:
    places = {"Report (safe to send)": result.report}
    places |= {"Review (has photographs)": result.review} if isinstance(result, Audit) else {}
    places |= {"For the paper": result.folder / PAPER} if isinstance(result, Scores) else {}
    return [f"{title + ':':<28}{path}" for title, path in places.items()]


def _study_context(study: Study) -> dict[str, Any]:
    return {
        "answer": sentences.study_sentences(study) + naive_sentences(study),
        "final_model": model_sentences(study),
        "abstention_notes": abstention_notes(study),
        "naive": study.naive.set_index("metric").to_dict("index"),
        "choices": study.choices.set_index(["fit", "model"]).to_dict("index"),
        **fold_context(study),
        **family_context(study),
        **published_context(study),
    }
