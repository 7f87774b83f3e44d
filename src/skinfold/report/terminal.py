"""What the terminal says when a command has finished."""

from skinfold.report.formats import decimal
from skinfold.report.paper import PAPER
from skinfold.report.sentences.audit import audit_sentences, rejection_sentences
from skinfold.report.sentences.external import more_labels, what_to_do
from skinfold.report.sentences.findings import cautions, main_findings
from skinfold.results.names import split_title
from skinfold.results.types import Adaptation, Audit, External, Results, Scores, Study, Validation

_METRICS = {"auc": "AUC", "f1": "F1", "accuracy": "accuracy", "ece": "ECE"}


def summary(result: Scores) -> list[str]:
    data = [*audit_sentences(result, named=True), ""] if isinstance(result, Study) else rejection_sentences(result)
    advice = (
        [what_to_do(result)]
        if isinstance(result, Validation)
        else [more_labels(result)]
        if isinstance(result, Adaptation)
        else []
    )
    return [*data, *_metric_lines(result), "", *cautions(result), *main_findings(result), *advice]


def where(result: Results) -> list[str]:
    places = {"Report (safe to send)": result.report}
    places |= {"Review (has photographs)": result.review} if isinstance(result, Audit | External) else {}
    places |= {"For the paper": result.folder / PAPER} if isinstance(result, Scores) else {}
    return [f"{title + ':':<28}{path}" for title, path in places.items()]


def _metric_lines(result: Scores) -> list[str]:
    metrics = result.of_split(result.metrics)
    table = metrics.pivot(index="model", columns="metric", values="value")[list(_METRICS)].map(decimal)
    heading = split_title(result.main_split) if result.metrics["split"].nunique() > 1 else ""
    rows = [(heading, *_METRICS.values()), *table.loc[metrics["model"].unique()].itertuples()]
    width = max(len(name) for name, *_ in rows)
    return [f"  {name:<{width}}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows]
