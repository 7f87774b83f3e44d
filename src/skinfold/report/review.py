"""review.html: the linked photographs, for the user to accept or reject. It stays with the data."""

import base64
from collections.abc import Callable

import numpy as np
import pandas as pd

from skinfold.files import write_atomic
from skinfold.report.pages import templates
from skinfold.report.results import SYNTHETIC, Audit


def write_review(result: Audit, images: pd.DataFrame, links: pd.DataFrame, thumbnail: Callable[[str], bytes]) -> None:
    """`links` joins rows a and b of `images`, with kind, score, decision, conflict, joined, cluster and regions."""
    links = links.assign(joined=links["joined"].fillna(0).astype(int), is_fixed=links["kind"].eq("identical"))
    links = links.sort_values(["joined", "conflict", "is_fixed", "score"], ascending=[False, False, True, True])
    rows, numbers = np.unique(links[["a", "b"]].to_numpy(int), return_inverse=True)
    shown = images.iloc[rows]
    regions = links.reindex(columns=["region_a", "region_b"]).astype(object).fillna("")
    data = {
        "study": result.provenance["data_fingerprint"],
        "images": shown[["path", "key", "source", "given_label", "role", "group", "width", "height"]].to_dict(
            "records"
        ),
        "links": links[["kind", "decision", "conflict", "joined", "cluster"]]
        .assign(
            a=numbers.reshape(-1, 2)[:, 0], b=numbers.reshape(-1, 2)[:, 1], score=links["score"].round(2), **regions
        )
        .to_dict("records"),
        "thumbnails": {key: base64.b64encode(thumbnail(key)).decode() for key in shown["key"].unique()},
    }
    caution = SYNTHETIC if result.is_synthetic else ""
    write_atomic(result.review, templates.get_template("review.html").render(data=data, caution=caution))
