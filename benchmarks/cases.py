"""One answer for each lesion of MILK10k: accuracy, what the options cost, and two checks that must find nothing.

python benchmarks/cases.py DATA/milk10k_part WORK [--recipe default] [--seeds 101 102 103] [--checks]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import skinfold

COLUMNS, NOISE = ["age_approx", "sex", "site"], [f"noise_{number}" for number in range(10)]


def scores(study: skinfold.Study) -> dict[str, float]:
    found = {name: study.metric(name)["value"] for name in ("auc", "f1", "ece", "log_loss")}
    found |= {f"f1_{end}": study.metric("f1")[end] for end in ("ci_low", "ci_high")}
    alone = study.inputs.set_index(["metric", "input"]).loc["log_loss"]
    found |= {f"log_loss / {name}": row["together"] / row["value"] for name, row in alone.iterrows()}
    by_class = study.class_metrics.query("model == 'ensemble' and metric == 'auc'").set_index("class")["value"]
    return found | {"auc without MAL_OTH": by_class.drop("MAL_OTH", errors="ignore").mean()}


def altered(study: skinfold.Study, seed: int) -> pd.DataFrame:
    """The study's images, with five columns of random numbers, five of random categories, and shuffled labels."""
    random, images = np.random.default_rng(seed), study.originals
    lesions = images.drop_duplicates("lesion_id").set_index("lesion_id")
    drawn = [random.normal(size=len(lesions)) for _ in range(5)] + [
        random.choice([*"abcd"], len(lesions)) for _ in range(5)
    ]
    own = pd.DataFrame(dict(zip(NOISE, drawn, strict=True)), lesions.index)
    own["shuffled"] = random.permutation(lesions["label"].to_numpy())
    return images[["path", "label", "lesion_id", "image_type", *COLUMNS]].join(own, on="lesion_id")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--checks", action="store_true")
    given, rows = parser.parse_args(), {}

    def run(name: str, data: Path, seed: int, **options: object) -> skinfold.Study:
        own = {"unit": "lesion", "inputs": COLUMNS, "recipe": given.recipe, "seed": seed, "quiet": True} | options
        study = skinfold.run(data, given.work / f"{given.recipe}-{name}", **own)
        rows[name] = scores(study)
        print(
            name,
            {key: round(float(each), 4) for key, each in rows[name].items()},
            study.provenance["seconds"],
            flush=True,
        )
        return study

    studies = [run(str(seed), given.data, seed) for seed in given.seeds]
    print(pd.DataFrame(rows).T.mean().round(4).to_string(), flush=True)
    if given.checks:
        table, seed = altered(studies[0], given.seeds[0]), given.seeds[0]
        table.drop(columns="shuffled").to_csv(noisy := given.work / "noise.csv", index=False)
        table.assign(label=table["shuffled"]).drop(columns="shuffled").to_csv(
            mixed := given.work / "shuffled.csv", index=False
        )
        run("noise", noisy, seed, inputs=NOISE, images=given.data, settings={"audit.content": False})
        run("shuffled", mixed, seed, images=given.data, settings={"audit.content": False})


if __name__ == "__main__":
    main()
