"""report.html: one self-contained page, with nothing in it that identifies an image or a person."""

import base64
from typing import Any

import jinja2
import pandas as pd

from skinfold.files import write_atomic
from skinfold.report import sentences
from skinfold.report.audit_sentences import audit_sentences, rejection_counts, source_names
from skinfold.report.benchmark import family_context, fold_context, published_context
from skinfold.report.card import abstention_notes, model_sentences
from skinfold.report.results import ENSEMBLE, MAJORITY, TITLES, Audit, Scored, Study

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("skinfold.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["count"] = lambda number: f"{number:,.0f}"
templates.filters["decimal"] = lambda value, places=3: "undefined" if pd.isna(value) else f"{value:.{places}f}"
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
    }
    if isinstance(result, Study):
        page = templates.get_template("study.html").render(context | _study_context(result))
    else:
        page = templates.get_template("audit.html").render(context)
    write_atomic(result.report, page)


def scored_context(result: Scored) -> dict[str, Any]:
    """Estimates are keyed by split first."""
    from skinfold.report.style import to_svg  # an audit has no figures, and need not wait for matplotlib

    return {
        "is_binary": len(result.class_names) == 2,
        "titles": TITLES,
        "models": [ENSEMBLE, *result.provenance["recipe"]["backbones"], MAJORITY],
        "metrics": result.metrics.set_index(["split", "model", "metric"]).to_dict("index"),
        "by_class": result.class_metrics.set_index(["split", "model", "class", "metric"]).to_dict("index"),
        "referral": result.referral_metrics.set_index(["split", "rule", "class", "metric"]).to_dict("index"),
        "outcomes": result.outcome_metrics.set_index(["split", "class", "metric"]).to_dict("index"),
        "abstaining": sentences.outcome_sentences(result),
        "support": result.predictions[result.predictions["model"].eq(ENSEMBLE)]
        .groupby(["split", "label"])["group"]
        .agg(images="size", groups="nunique")
        .to_dict("index"),
        "figures": {name: base64.b64encode(to_svg(each)).decode() for name, each in result.figures().items()},
    }


def _study_context(study: Study) -> dict[str, Any]:
    return {
        "answer": sentences.study_sentences(study),
        "heading": sentences.title(study),
        "final_model": model_sentences(study),
        "abstention_notes": abstention_notes(study),
        "naive": study.naive.set_index("metric").to_dict("index"),
        "choices": study.choices.set_index(["fit", "model"]).to_dict("index"),
        **scored_context(study),
        **fold_context(study),
        **family_context(study),
        **published_context(study),
    }
