import errno
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from skinfold.cache import Cache
from skinfold.packs import Packs
from skinfold.threads import in_threads

WRITER = """
import itertools, pathlib, sys
import numpy as np
from skinfold.packs import Packs
packs = Packs(pathlib.Path(sys.argv[1]))
for number in itertools.count(int(sys.argv[2]), 3):
    packs.put(str(number), {"a": np.full(500, number)})
    print(number, flush=True)
"""


def entry(number):
    return {"a": np.full(500, number)}


def test_entries_from_many_threads_take_two_files(tmp_path):
    packs = Packs(tmp_path)
    list(in_threads(lambda number: packs.put(str(number), entry(number)), range(2000), 8))
    assert len(list(tmp_path.iterdir())) == 2
    again = Packs(tmp_path)
    assert all((again.get(str(number))["a"] == number).all() for number in range(2000))
    assert again.get("2000") is None and again.missing(["7", "2000"]) == ["2000"]


def test_writers_that_are_killed_together_lose_nothing_that_they_finished(tmp_path):
    reader = Packs(tmp_path)
    assert not reader.has("0")
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, str(first)], stdout=subprocess.PIPE, text=True)
        for first in range(3)
    ]
    finished = [writer.stdout.readline().strip() for writer in writers for _ in range(200)]
    for writer in writers:
        writer.kill()
        finished += writer.communicate()[0].split("\n")[:-1]
    assert reader.missing(finished) == []
    assert all((reader.get(key)["a"] == int(key)).all() for key in finished if key)


@pytest.mark.parametrize("suffix", ["pack", "index"])
def test_a_file_cut_anywhere_gives_right_entries_or_none_and_is_mended(tmp_path, suffix):
    first = Packs(tmp_path / "whole")
    for number in range(3):
        first.put(str(number), entry(number))
    (path,) = first.folder.glob(f"*.{suffix}")
    for length in np.linspace(0, path.stat().st_size - 1, 12, dtype=int):
        folder = shutil.copytree(first.folder, tmp_path / str(length))
        (folder / path.name).write_bytes(path.read_bytes()[:length])
        packs = Packs(folder)
        lost = [number for number in range(3) if packs.get(str(number)) is None]
        assert lost == list(range(3 * length // path.stat().st_size, 3))
        for number in lost:
            packs.put(str(number), entry(number))
        assert [Packs(folder).get(str(number))["a"][0] for number in range(3)] == [0, 1, 2]


def test_a_disk_that_fills_within_a_record_is_named_and_spoils_no_other_entry(tmp_path, monkeypatch):
    def filling(path, mode):
        if path.endswith(".index"):
            with open(path, mode) as index:
                index.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        return open(path, mode)

    (packs := Packs(tmp_path)).put("before", entry(1))
    with monkeypatch.context() as patch:
        patch.setattr("skinfold.packs.open", filling, raising=False)
        with pytest.raises(OSError, match="No space left") as refusal:
            packs.put("lost", entry(2))
    packs.put("after", entry(3))
    again = Packs(tmp_path)
    assert refusal.value.filename == str(tmp_path) and again.get("lost") is None
    assert [again.get(key)["a"][0] for key in ("before", "after")] == [1, 3]


def test_after_the_folder_is_deleted_no_key_gets_another_keys_entry(tmp_path):
    packs = Packs(tmp_path / "packs")
    packs.put("old", entry(1))
    shutil.rmtree(packs.folder)
    packs.put("new", entry(2))
    assert packs.get("old") is None and packs.get("new")["a"][0] == 2


def test_a_cache_that_is_sent_to_a_worker_writes_its_own_files(tmp_path):
    (here := Cache(tmp_path)).put("kind", "a", entry(1))
    (there := pickle.loads(pickle.dumps(here))).put("kind", "b", entry(2))
    assert len(list(tmp_path.rglob("*.pack"))) == 2
    assert here.missing("kind", "abc") == there.missing("kind", "abc") == ["c"]
