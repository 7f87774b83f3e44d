"""The jobs that fill the cache with frozen features: one for each shard of the images that lack them."""

from contextlib import nullcontext
from functools import partial

from skinfold.files import Arrays
from skinfold.images.store import ImageStore
from skinfold.study.executor import Executor
from skinfold.study.jobs import Batch, Job, Tell
from skinfold.training.features import Extractor

_BATCHES = 64  # in a shard: few enough to share out evenly, and enough to keep a worker busy


def extract(extractors: list[Extractor], store: ImageStore, keys: list[str], executor: Executor) -> None:
    for extractor in extractors:
        missing = extractor.missing(keys)
        count = max(-(-len(missing) // (_BATCHES * extractor.batch)), min(executor.workers, len(missing)))
        shards = [missing[start::count] for start in range(count)]
        jobs = [Job(None, partial(_extract, extractor, store, shard), len(shard)) for shard in shards]
        executor.run(extractor.backbone.name, Batch(jobs), lambda: nullcontext(1))


def _extract(extractor: Extractor, store: ImageStore, keys: list[str], tell: Tell) -> Arrays:
    missing = extractor.missing(keys)  # fewer, if a lost worker began this shard
    tell(len(keys) - len(missing))
    for _ in extractor.extract(store, missing):
        tell(1)
    return {}
