"""review.html: a study's errors, and the linked photographs to accept or reject. It stays with the data."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skinfold.files import digest, write_atomic
from skinfold.report.templating import templates
from skinfold.results.names import MOST_SUSPECTS, SYNTHETIC
from skinfold.results.neighbours import Neighbours
from skinfold.results.types import External, Results, Scores, Study

_SIMILAR = 4
_MOST_EMBEDDED = 2000  # with more images, the map opens the files themselves
_SHOWN_BY_BROWSERS = {"JPEG", "MPO", "PNG", "WEBP", "GIF", "BMP", "AVIF"}


class Features(NamedTuple):
    """`colourings` has a categorical for each column that the map can be coloured by, row for row with `neighbours`."""

    neighbours: Neighbours
    colourings: dict[str, pd.Series]


def write_review(
    result: Results,
    images: pd.DataFrame,
    links: pd.DataFrame | None,
    thumbnail: Callable[[str], bytes],
    heat_maps: dict[str, bytes],
    features: Features | None = None,
) -> None:
    """`links` joins rows a and b of `images`, with kind, score, decision, conflict, joined, cluster and regions.

    `splits` is how many images a link alone holds to its group, and `decided_at` when its decision was made.
    """
    data = None if links is None else _links(result, images, links, thumbnail)
    caution = SYNTHETIC if result.is_synthetic else ""
    errors = _errors(result, images, thumbnail, heat_maps) if isinstance(result, Scores) else {"confident": []}
    shown: list[dict[str, Any]] = [*errors["confident"], *errors.get("suspects", [])]
    if data and isinstance(result, Study):
        revised = images[images["revised_at"].ne("")].drop_duplicates("photograph")
        errors["revised"] = [
            _card(row, images, [thumbnail(row["key"])]) for row in revised.to_dict("records") if row["revision"]
        ]
        own = images[images["path"].isin([*(each["path"] for each in shown), *revised["path"]])]
        own = own.assign(decision=own["revision"], decided_at=own["revised_at"])
        data |= {
            "labels": own[["path", "key", "decision", "decided_at"]].to_dict("records"),
            "classes": result.class_names,
        }
    space = features and _space(features, images, thumbnail, [each["path"] for each in shown])
    page = templates.get_template("review.html").render(data=data, space=space, caution=caution, **errors)
    write_atomic(result.review, page)


def _space(
    features: Features, images: pd.DataFrame, thumbnail: Callable[[str], bytes], errors: list[str]
) -> dict[str, Any]:
    """The map, and by path the rows that are most like each of the `errors`. Each picture is in the page once."""
    index, paths = features.neighbours, features.neighbours.images["path"]
    own, rows = images.set_index("path").loc[paths], {path: row for row, path in enumerate(paths)}
    similar = {
        path: [row for row, _ in index.nearest(index.vectors[rows[path]], index.images["group"][rows[path]], _SIMILAR)]
        for path in errors
        if path in rows
    }
    is_embedded = ~own["format"].isin(_SHOWN_BY_BROWSERS).to_numpy() | (len(paths) <= _MOST_EMBEDDED)
    is_embedded[[row for each in similar.values() for row in each]] = True
    pictures = [
        f"data:image/jpeg;base64,{base64.b64encode(thumbnail(key)).decode()}" if embedded else Path(path).as_uri()
        for path, key, embedded in zip(paths, own["key"], is_embedded, strict=True)
    ]
    return {
        "places": (index.places * 1000).round().astype(int).tolist(),
        "paths": paths,
        "labels": own["given_label"].tolist(),
        "pictures": pictures,
        "similar": similar,
        "colourings": [
            {"name": name, "levels": each.cat.categories.tolist(), "codes": each.cat.codes.tolist()}
            for name, each in features.colourings.items()
        ],
    }


def _links(
    result: Results, images: pd.DataFrame, links: pd.DataFrame, thumbnail: Callable[[str], bytes]
) -> dict[str, Any]:
    links = links.reindex(columns=links.columns.union(["splits", "decided_at"]))
    links = links.fillna({"joined": 0, "splits": 0}).astype({"joined": int, "splits": int})
    links["decided_at"] = links["decided_at"].astype(object).fillna("")
    links = links.assign(is_fixed=links["kind"].eq("identical"), holds_little=links["splits"].eq(0))
    order = ["joined", "is_fixed", "holds_little", "conflict", "score"]
    links = links.sort_values(order, ascending=[False, True, True, False, True])
    rows, numbers = np.unique(links[["a", "b"]].to_numpy(int), return_inverse=True)
    shown = images.iloc[rows][["path", "key", "source", "given_label", "role", "group", "width", "height"]]
    regions = links.reindex(columns=["region_a", "region_b"]).astype(object).fillna("")
    a, b = numbers.reshape(-1, 2).T
    listed = links[["kind", "decision", "decided_at", "conflict", "joined", "splits", "cluster"]]
    return {
        "study": digest(images["key"].tolist(), str(result.folder)),
        "labels": [],
        "images": shown.assign(address=[Path(each).absolute().as_uri() for each in shown["path"]]).to_dict("records"),
        "links": listed.assign(a=a, b=b, score=links["score"].round(2), **regions).to_dict("records"),
        "thumbnails": {key: base64.b64encode(thumbnail(key)).decode() for key in shown["key"].unique()},
    }


def _errors(
    study: Scores, images: pd.DataFrame, thumbnail: Callable[[str], bytes], heat_maps: dict[str, bytes]
) -> dict[str, Any]:
    files = images[["path", "key", "given_label", "photograph"]]
    confident, suspects = study.confident_errors.merge(files), study.other_suspects.merge(files)
    if isinstance(study, External):  # at another clinic, a confident error casts doubt on the model, not the label
        confident, suspects = confident.assign(suspect=0), suspects[:0]

    def shown(row: dict[str, Any]) -> dict[str, Any]:
        return _card(row, images, [thumbnail(row["key"]), *filter(None, [heat_maps.get(row["path"])])])

    return {
        "confident": [shown(row) for row in confident.to_dict("records")],
        "suspects": [shown(row) for row in suspects[:MOST_SUSPECTS].to_dict("records")],
        "has_heat_maps": bool(heat_maps),
        "more_suspects": max(0, len(suspects) - MOST_SUSPECTS),
    }


def _card(row: dict[str, Any], images: pd.DataFrame, pictures: list[bytes]) -> dict[str, Any]:
    copies = images["path"][images["photograph"].eq(row["photograph"]) & images["path"].ne(row["path"])]
    own = {"address": Path(row["path"]).as_uri(), "pictures": [base64.b64encode(each).decode() for each in pictures]}
    return row | own | {"copies": copies.tolist()}
