"""Accuracy against time: the peer and some studies, on the folds that the peer has predicted.

python benchmarks/frontier.py PEER_OUT FIGURE.png NAME=RUN=SECONDS...
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

import skinfold
from skinfold.report.figures.style import GREY, GRID, INK, styled

PEER = "fastai"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("figure", type=Path)
    parser.add_argument("studies", nargs="+", help="SECONDS is the whole command's, from an empty cache")
    given = parser.parse_args()
    peer = pd.read_csv(given.peer / "predictions.csv")
    seconds, tables = {PEER: sum(json.loads((given.peer / "times.json").read_text())["seconds"].values())}, [peer]
    for name, run, taken in (each.split("=") for each in given.studies):
        rows = skinfold.open_study(run).predictions.query("model == 'ensemble' and fold in @peer.fold")
        if sorted(zip(rows["path"], rows["fold"], strict=True)) != sorted(zip(peer["path"], peer["fold"], strict=True)):
            parser.error(f"{run} has other folds than the peer")
        tables.append(rows.assign(model=name)[peer.columns])
        seconds[name] = float(taken)

    with TemporaryDirectory() as folder:
        pd.concat(tables).to_csv(file := Path(folder, "all.csv"), index=False)
        scores = skinfold.score(file, Path(folder, "scores"), positive="Monkeypox", lead=PEER, quiet=True)
    table = scores.metrics.query("metric == 'auc'").set_index("model").loc[list(seconds)]
    table = table[["value", "ci_low", "ci_high", "fold_mean"]].assign(seconds=pd.Series(seconds))
    print(f"AUC on {len(peer):,} images of {peer['fold'].nunique()} folds", table.round(4).to_string(), sep="\n")
    print(scores.comparisons.query("fold == 'all'").round(4).to_string(index=False))
    draw(table, peer["fold"].nunique()).savefig(given.figure, dpi=130)


def draw(table: pd.DataFrame, folds: int) -> Figure:
    with styled():
        figure = Figure(figsize=(6.4, 3.6), layout="constrained")
        axes = figure.add_subplot(
            xscale="log", xlabel="Minutes on two cores", ylabel=f"AUC on the peer's {folds} folds"
        )
        for name, row in table.iterrows():
            minutes, colour = row["seconds"] / 60, GREY if name == PEER else INK
            axes.plot([minutes] * 2, row[["ci_low", "ci_high"]], color=colour, linewidth=1)
            axes.plot(minutes, row["value"], "o", color=colour)
            title = f"fastai, ResNet-50\n{folds} folds only" if name == PEER else f"{name}\nwhole study"
            axes.annotate(title, (minutes, row["value"]), (7, 0), textcoords="offset points", va="center", color=colour)
        axes.set_xlim(table["seconds"].min() / 100, table["seconds"].max() / 18)
        axes.set_xticks([each for each in (1, 2, 5, 10, 20, 50, 100) if each < axes.get_xlim()[1]])
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.grid(color=GRID)
    return figure


if __name__ == "__main__":
    main()
