"""The routes."""

import asyncio
import base64
import io
import threading
from collections.abc import Callable
from dataclasses import fields
from importlib import resources
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from PIL import Image

from skinfold.commands.predict import csv_line
from skinfold.datasets.labels.diagnoses import spelt_out
from skinfold.errors import InputError, quoted
from skinfold.files import digest
from skinfold.images.decode import Unreadable, decode
from skinfold.model.inputs import Case
from skinfold.model.predictor import Answer, Model
from skinfold.threads import cores, unless_abandoned
from skinfold.version import __version__
from skinfold.web.guards import MAX_FILES, MAX_UPLOAD_BYTES, Guards, Room, check_upload, read_upload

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
_FIELDS = {"files": _FILES, "kinds": {"type": "array", "items": {"type": "string"}}}
_SCHEMA = {"type": "object", "required": ["files"], "properties": _FIELDS, "additionalProperties": {"type": "string"}}
_FORM = {"multipart/form-data": {"schema": _SCHEMA}}


def create_app(model: Model, token: str | None = None) -> FastAPI:
    """Without a token, it answers only to loopback names."""
    guards, identity = Guards(token), digest(model.description.model_dump())
    room, slots = Room(at_once := min(cores(), 14) + 2), asyncio.Semaphore(at_once)
    app = FastAPI(
        title="skinfold",
        version=__version__,
        dependencies=[Depends(guards.check_names)],
        openapi_url=None,  # which also leaves out FastAPI's pages of docs, whose scripts come from another site
    )
    for path, (file, media_type) in _ASSETS.items():
        app.get(path, include_in_schema=False)(_asset(file, media_type))
    app.get("/openapi.json", include_in_schema=False)(app.openapi)
    private: dict[str, Any] = {"dependencies": [Depends(guards.check_token)]}

    @app.get("/model", **private)
    async def describe(response: Response) -> dict[str, Any]:
        """The classes, what the referral rule covers, the model card, the limits on uploads, and what a case is."""
        response.headers.update(_HEADERS)
        limits = {"bytes": MAX_UPLOAD_BYTES, "files": MAX_FILES}
        referral = model.referral.model_dump() | {"sentences": model.referral.sentences}
        described: dict[str, Any] = {
            "classes": model.classes,
            "referral": referral,
            "card": model.card.model_dump(),
            "limits": limits,
        }
        encodings = model.description.columns.encodings if model.description.columns else []
        inputs = [{"name": each.name, "levels": each.levels} for each in encodings if each.centre]
        described |= {"id": identity, "names": {name: spelt_out(name) or name for name in model.classes}}
        return described | {"unit": model.spec.unit, "kinds": model.spec.kinds, "inputs": inputs}

    @app.post("/predict", openapi_extra={"requestBody": {"required": True, "content": _FORM}}, **private)
    async def predict(
        request: Request, response: Response, heat_maps: bool = False, previews: bool = False
    ) -> dict[str, Any]:
        """A result for each file, or one for them all if they are one case; and the same as the lines of a CSV."""
        response.headers.update(_HEADERS)
        check_upload(request)
        async with room.share() as take:
            files, texts = await read_upload(request, take)
            case = _case(model, files, texts)

            def answer() -> dict[str, Any]:
                answers = list(model.stream(case, heat_maps))
                lines = [csv_line(row) for row in [model.columns, *map(model.row, answers)]]
                found = {"results": list(map(_as_json, answers)), "csv": lines, "model": identity}
                return found | ({"previews": [_preview(content) for _, content in files]} if previews else {})

            async with slots:
                return await _while_wanted(request, answer)

    return app


async def _while_wanted(request: Request, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The work stops if the client leaves, or the server is stopped."""
    abandoned = threading.Event()
    running = asyncio.ensure_future(asyncio.to_thread(unless_abandoned, abandoned, work))
    try:
        while not running.done() and not await request.is_disconnected():
            await asyncio.wait([running], timeout=0.1)
        if running.done() and (found := running.result()):
            return found
    except InputError as cause:
        raise HTTPException(422, str(cause)) from None
    except asyncio.CancelledError:
        pass
    finally:
        abandoned.set()
    raise HTTPException(503, "The server has stopped.")


def _case(model: Model, files: list[tuple[str, bytes]], texts: list[tuple[str, str]]) -> Case:
    """The field `kinds` comes once for each file, and every other field is a clinical column."""
    if model.spec.is_one_image:
        return Case(files)
    kinds, columns = [text for name, text in texts if name == "kinds"], [each for each in texts if each[0] != "kinds"]
    if len(dict(columns)) < len(columns):
        raise HTTPException(422, "Give each clinical column once. It applies to all the files of the request.")
    if model.spec.kinds and not kinds:
        raise HTTPException(422, f'Give the field "kinds" once for each file, as one of {quoted(model.spec.kinds)}.')
    return Case(files, kinds, dict(columns))


def _asset(file: str, media_type: str) -> Callable[[], Response]:
    content = resources.files("skinfold").joinpath(file).read_bytes()
    return lambda: Response(content, media_type=media_type, headers=_HEADERS)


def _as_json(answer: Answer) -> dict[str, Any]:
    result = {field.name: getattr(answer, field.name) for field in fields(answer)}
    return result | {"heat_map": answer.heat_map and _as_address(answer.heat_map)}


def _preview(content: bytes) -> str | None:
    """Few browsers show HEIC or TIFF."""
    try:
        (picture := decode(content).image).thumbnail((512, 512))
    except Unreadable:
        return None
    return _as_address(picture)


def _as_address(picture: Image.Image) -> str:
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
