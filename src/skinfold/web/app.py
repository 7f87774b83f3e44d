"""The routes."""

import asyncio
import base64
import io
from collections.abc import Callable
from dataclasses import fields
from importlib import resources
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from skinfold.commands.predict import csv_line
from skinfold.model.predictor import Answer, Model
from skinfold.threads import cores
from skinfold.version import __version__
from skinfold.web.guards import MAX_FILES, MAX_UPLOAD_BYTES, Guards, check_upload, read_upload

_ASSETS = {
    "/": ("web/static/index.html", "text/html"),
    "/app.js": ("web/static/app.js", "text/javascript"),
    "/app.css": ("web/static/app.css", "text/css"),
    "/base.css": ("report/templates/base.css", "text/css"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"multipart/form-data": {"schema": {"type": "object", "required": ["files"], "properties": {"files": _FILES}}}}


def create_app(model: Model, token: str | None = None) -> FastAPI:
    """Without a token, it answers only to loopback names."""
    guards = Guards(token)
    slots = asyncio.Semaphore(min(cores(), 14) + 2)  # other uploads wait unread, so that memory stays flat
    app = FastAPI(
        title="skinfold",
        version=__version__,
        dependencies=[Depends(guards.check_names)],
        docs_url=None,  # those pages load scripts from another site
        redoc_url=None,
        openapi_url=None,
    )
    for path, (file, media_type) in _ASSETS.items():
        app.get(path, include_in_schema=False)(_asset(file, media_type))
    app.get("/openapi.json", include_in_schema=False)(app.openapi)
    private: dict[str, Any] = {"dependencies": [Depends(guards.check_token)]}

    @app.get("/model", **private)
    async def describe(response: Response) -> dict[str, Any]:
        """The classes, what the referral rule covers, the model card and the limits on uploads."""
        response.headers.update(_HEADERS)
        limits = {"bytes": MAX_UPLOAD_BYTES, "files": MAX_FILES}
        referral = model.referral.model_dump() | {"sentences": model.referral.sentences}
        return {"classes": model.classes, "referral": referral, "card": model.card.model_dump(), "limits": limits}

    @app.post("/predict", openapi_extra={"requestBody": {"required": True, "content": _FORM}}, **private)
    async def predict(request: Request, response: Response, heat_maps: bool = False) -> dict[str, Any]:
        """A result for each file, in order, and the same as the lines of a CSV."""
        response.headers.update(_HEADERS)
        check_upload(request)
        async with slots:
            answers: list[Answer] = await run_in_threadpool(list, model.stream(await read_upload(request), heat_maps))
        lines = [csv_line(row) for row in [model.columns, *map(model.row, answers)]]
        return {"results": list(map(_as_json, answers)), "csv": lines}

    return app


def _asset(file: str, media_type: str) -> Callable[[], Response]:
    content = resources.files("skinfold").joinpath(file).read_bytes()
    return lambda: Response(content, media_type=media_type, headers=_HEADERS)


def _as_json(answer: Answer) -> dict[str, Any]:
    result = {field.name: getattr(answer, field.name) for field in fields(answer)}
    if answer.heat_map:
        answer.heat_map.save(jpeg := io.BytesIO(), "JPEG", quality=90)
        result["heat_map"] = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
    return result
