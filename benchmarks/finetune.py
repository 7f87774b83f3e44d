"""Fine-tuning beside a hand-written loop: the same backbones, images, folds and epochs, with random weights.

python benchmarks/finetune.py cpu|cuda WORK_FOLDER [DATA... --positive CLASS]

Without DATA it draws about as many images as the mpox pool has.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from timing import cost_of, machine

import skinfold
from skinfold.datasets.synthetic import draw_dataset
from skinfold.recipe.files import load_recipe

RECIPE = load_recipe("mpox-benchmark", {})
STUDIES = {  # the studies to time, their folds and their epochs
    "cpu": ([["mobilenetv3_large_100"], ["efficientnet_b0"]], 2, 4),
    "cuda": ([RECIPE.backbones], 5, 10),
}
AS_THE_LOOP = ["finetune.patience=0", "finetune.final_epochs=0", "finetune.views=1", "augmented.per_group=0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=STUDIES)
    parser.add_argument("work", type=Path, help="a new folder, for the cache and the studies")
    parser.add_argument("data", type=Path, nargs="*")
    parser.add_argument("--positive")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--no-projection", action="store_true", help="on a GPU, skip timing the search")
    given = parser.parse_args()
    given.work.mkdir(parents=True)
    if not given.data:
        given.data = [given.work / "images"]
        draw_dataset(given.data[0], patients=430)
    studies, folds, epochs = STUDIES[given.device]
    epochs = given.epochs or epochs

    def run(name: str, backbones: list[str], *flags: object) -> tuple[skinfold.Study, float, float]:
        arguments = [*given.data, "--recipe=mpox-benchmark", f"--device={given.device}", f"--folds={folds}", *flags]
        arguments += [f"--positive={given.positive}"] * bool(given.positive)
        arguments += ["--set=audit.content=false", "--set=audit.phash=false", f"--out={given.work / name}"]
        arguments += [flag for each in backbones for flag in (f"--backbone={each}", f"--set=weights.{each}=random")]
        cost = cost_of("run", *arguments, cache=given.work / f"cache-{name}")
        return skinfold.open_study(given.work / name), cost.seconds, cost.gib

    rows = []
    for number, backbones in enumerate(studies):
        flags = ["--trials=0", f"--epochs={epochs}", *(f"--set={each}" for each in AS_THE_LOOP)]
        study, whole, gib = run(f"study-{number}", backbones, *flags)
        print(f"Seconds by stage: {study.provenance['seconds']}", file=sys.stderr)
        loop_training, loop_whole = time_loop(study, epochs, given.device, given.work / "jobs.json")
        training = study.provenance["seconds"]["fine-tuning"]
        rows.append(
            {"backbones": backbones[0] if len(backbones) == 1 else len(backbones), "GiB": gib}
            | {"training": training, "loop's": loop_training, "ratio": loop_training / training}
            | {"whole command": whole, "loop's whole": loop_whole, "whole ratio": loop_whole / whole}
        )
    print(f"{machine()}; {study.provenance['hardware']['device']}; {len(study.originals):,} images")
    print(f"Seconds for {folds} folds of {epochs} epochs.", *study.provenance["notes"])
    print(pd.DataFrame(rows).round(2).to_string(index=False))
    if given.device == "cuda" and not given.no_projection:
        project(run("one-trial", RECIPE.backbones, "--trials=1", f"--epochs={RECIPE.search.epochs}")[0])


def time_loop(study: skinfold.Study, epochs: int, device: str, file: Path) -> tuple[float, float]:
    """Seconds of the loop's training, and of its whole process. Each job has as many images as the study's had.

    Only two folds of each backbone run. The second, which is spared the warm-up, stands for the later ones too.
    """
    images = study.originals.assign(label=study.originals["label"].eq(study.class_names[1]).astype(int))
    jobs = []
    fits = study.choices.dropna(subset="validation")
    for fit in fits.sort_values(["model", "fit"]).groupby("model").head(2).itertuples():
        is_test = images["fold"].eq(int(fit.fit.removeprefix("fold-")))
        training, cut = images[~is_test].sample(frac=1, random_state=0), int(fit.validation)
        parts = {"train": training[cut:], "validation": training[:cut], "test": images[is_test]}
        jobs.append({"backbone": fit.model} | {k: v[["path", "label"]].to_numpy().tolist() for k, v in parts.items()})
    file.write_text(json.dumps({"jobs": jobs, "epochs": epochs, "device": device}))
    start = time.perf_counter()
    command = [sys.executable, Path(__file__).with_name("loops.py"), file]
    seconds = [float(each) for each in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()]
    later = sum(seconds[1::2]) * (fits["fit"].nunique() - 2)
    return sum(seconds) + later, time.perf_counter() - start + later


def project(study: skinfold.Study) -> None:
    """From one real trial of each backbone and fold, and a short fit with both stages and all the views."""
    seconds, epochs = study.provenance["seconds"], study.epochs.groupby(["fit", "model"]).size().mean()
    # Scaled as if every image had its full share of augmented files, and no fit stopped early.
    mix = (
        1 / RECIPE.augmented.original_share / (1 + study.choices["augmented"].sum() / study.choices["originals"].sum())
    )
    search = seconds["search"] * RECIPE.search.trials * mix
    fits = seconds["fine-tuning"] * RECIPE.finetune.most_epochs / epochs * mix
    trials = len(study.trials) * RECIPE.search.trials
    print(
        f"The whole study, projected: {search / 60:.0f} min for {trials} trials and {fits / 60:.0f} min for the fits."
    )


if __name__ == "__main__":
    main()
