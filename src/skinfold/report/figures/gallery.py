"""Which figures a result has."""

from matplotlib.figure import Figure

from skinfold.report.figures import curves as figures, finetuning as by_model, forests, use as use_figures
from skinfold.report.figures.flow import draw_flow
from skinfold.report.figures.style import model_colours, styled
from skinfold.results.types import ModelScores, Scores, Study


def draw_all(result: Scores) -> dict[str, Figure]:
    colours = model_colours(result)
    with styled():
        drawn = figures.draw_figures(result, colours) | use_figures.draw_use(result) | {"flow": draw_flow(result)}
        if len(colours) > 1:
            drawn["ranking"] = forests.draw_ranking(result, colours)
        if len(result.of_split(result.subgroups)):
            drawn["subgroups"] = forests.draw_subgroups(result)
        if isinstance(result, ModelScores):
            drawn["answered"] = figures.draw_answered(result.tested(), result.of_split(result.outcomes))
        if isinstance(result, Study) and len(result.learning_curve) > 1:
            drawn["learning_curve"] = use_figures.draw_learning_curve(result.learning_curve)
        if isinstance(result, Study) and result.provenance["fine_tuned"]:
            drawn |= by_model.draw_fine_tuning(result, colours)
    return drawn
