"""What a case is, and what each of its inputs adds."""

from collections.abc import Iterator

from skinfold.decisions.cases import COLUMNS, PHOTOGRAPHS
from skinfold.errors import quoted
from skinfold.results.types import Results, Study


def input_name(result: Results, name: str) -> str:
    if name == COLUMNS:
        return f"The columns alone ({', '.join(result.spec.columns)})"
    return "The photographs alone" if name == PHOTOGRAPHS else f'"{name}" alone'


def what_a_case_is(result: Results) -> Iterator[str]:
    spec = result.spec
    if spec.unit != "image":
        kinds = f" Each kind ({quoted(spec.kinds)}) has its own members." * bool(spec.kinds)
        label = " A patient has the gravest of their diagnoses." * (spec.unit == "patient")
        yield f"Each case is a {spec.unit}, with one answer from all its photographs.{kinds}{label}"
    if spec.columns:
        yield f"The model also uses {quoted(spec.columns, 20)} from the table. A blank or unknown value has no effect."


def worth(study: Study) -> Iterator[str]:
    """Each input but the columns, which the photographs' own row speaks for, against all of them together."""
    by_input = dict(iter(study.inputs.set_index("metric").groupby("input", sort=False)))
    kinds = [name for name in study.spec.kinds if name in by_input]
    for name in [*sorted(kinds, key=lambda each: by_input[each]["value"]["log_loss"])[:1], PHOTOGRAPHS]:
        if name in by_input:
            auc, loss = by_input[name].loc["auc"], by_input[name].loc["log_loss"]
            added = "the columns to the photographs" if name == PHOTOGRAPHS else f'the other inputs to "{name}"'
            verdict = (
                "helps" if loss["gain_ci_high"] < 0 else "harms" if loss["gain_ci_low"] > 0 else "is not shown to help"
            )
            yield (
                f"Adding {added} {verdict}: the AUC goes from {auc['value']:.3f} to {auc['together']:.3f}, and the log "
                f"loss, where lower is better, from {loss['value']:.3f} to {loss['together']:.3f} (a change of "
                f"{loss['gain_ci_low']:+.3f} to {loss['gain_ci_high']:+.3f})."
            )
