"""Which figures a result has."""

from matplotlib.figure import Figure

from skinfold.report.figures import curves, finetuning, forests, use
from skinfold.report.figures.flow import draw_flow
from skinfold.report.figures.style import model_colours, styled
from skinfold.results.types import ModelScores, Scores, Study


def draw_all(result: Scores) -> dict[str, Figure]:
    colours = model_colours(result)
    with styled():
        drawn = curves.draw_figures(result, colours) | use.draw_use(result) | {"flow": draw_flow(result)}
        if len(colours) > 1:
            drawn["ranking"] = forests.draw_ranking(result, colours)
        if len(result.of_split(result.subgroups)):
            drawn["subgroups"] = forests.draw_subgroups(result)
        if isinstance(result, ModelScores):
            drawn["answered"] = curves.draw_answered(result.tested(), result.of_split(result.outcomes))
        if isinstance(result, Study) and len(result.learning_curve) > 1:
            drawn["learning_curve"] = use.draw_learning_curve(result.learning_curve)
        if isinstance(result, Study) and result.provenance["fine_tuned"]:
            drawn |= finetuning.draw_fine_tuning(result, colours)
    return drawn
