"""The Ray executor, on real clusters on loopback."""

import ipaddress
import json
import os
import shutil
import socket
import threading
import time
from contextlib import nullcontext, suppress
from functools import partial

import psutil
import pytest
import ray
from making import IDS_ONLY, lesions, tiny
from ray.cluster_utils import Cluster

import skinfold
from skinfold import InputError
from skinfold.files import read_arrays
from skinfold.images.store import ImageStore
from skinfold.jobs import placement
from skinfold.jobs.cluster import dispatch
from skinfold.jobs.cluster.actors import find_actors
from skinfold.jobs.cluster.connection import connected, in_private
from skinfold.jobs.executor import Tally
from skinfold.jobs.job import Batch, Job
from skinfold.pool import Pool
from skinfold.progress import Progress

SEARCHED = {"members.test_resnet.learner": "finetune", "search.population": 2, "search.epochs": 1}
SETTINGS = IDS_ONLY | SEARCHED | {"image_size": 32, "finetune.patience": 0, "finetune.views": 2}
OPTIONS = tiny(SETTINGS, folds=2, epochs=6, trials=2, holdout=0.2)
ALONE = partial(nullcontext, 1)


def descendants():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [(process, " ".join(process.cmdline()))] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def test_a_cluster_of_its_own_is_private_and_goes_when_done():
    before = descendants()
    with connected(None):
        enabled = ray.get(ray.remote(lambda: os.environ["RAY_USAGE_STATS_ENABLED"]).remote())
        started = [each for each in descendants() if each not in before]
        sockets = [each for process in [psutil.Process(), *dict(started)] for each in process.net_connections()]
        assert ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN
    ends = {ipaddress.ip_address(end.ip.removeprefix("::ffff:")) for s in sockets for end in (s.laddr, s.raddr) if end}
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 3 and all(end.is_loopback for end in ends)
    assert enabled == "0" and not any("dashboard/dashboard.py" in command for _, command in started)
    assert not psutil.wait_procs(list(dict(started)), 10)[1] and "RAY_USAGE_STATS_ENABLED" not in os.environ


@pytest.fixture(scope="module")
def cluster():
    node = {"num_cpus": 1, "object_store_memory": 2**27}
    with in_private():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        cluster.add_node(**node)
        yield cluster
        cluster.shutdown()


def test_results_equal_the_local_ones_though_a_worker_is_killed(cluster, dataset, tmp_path, monkeypatch):
    def kill_one_midway():
        while not list(tmp_path.glob("ray/models/*/*.checkpoint")):
            if done.wait(0.02):
                return
        next(process for process, command in descendants() if command.startswith("ray::Worker")).kill()

    # Two jobs at once on two cores have a thread each, as a node of one core has.
    monkeypatch.setattr("skinfold.members.finetune.slots.cores", lambda: 1)
    local, done = skinfold.run(dataset, tmp_path / "local", **OPTIONS), threading.Event()
    monkeypatch.setenv("SKINFOLD_CACHE", str(tmp_path / "cache"))
    (killer := threading.Thread(target=kill_one_midway)).start()
    try:
        shared = skinfold.run(dataset, tmp_path / "ray", executor="ray", address=cluster.address, **OPTIONS)
    finally:
        done.set()
        killer.join()
    assert shared.provenance["hardware"].items() >= {"executor": "ray", "workers": 2, "workers_lost": 1}.items()
    for name in ("predictions.csv", "metrics.csv", "tables/trials.csv", "tables/epochs.csv"):
        assert (shared.folder / name).read_bytes() == (local.folder / name).read_bytes()
    ours, theirs = (json.loads((each.folder / "model/model.json").read_text()) for each in (shared, local))
    assert (ours["members"], ours["decider"]) == (theirs["members"], theirs["decider"])
    assert read_arrays(shared.folder / "holdout/fold-1/test_resnet.safetensors")
    assert not list(shared.folder.rglob("*.checkpoint"))


def test_cases_and_columns_give_the_same_predictions_on_a_cluster(cluster, tmp_path):
    data, options = lesions(tmp_path / "data", 36, 1), tiny(IDS_ONLY, unit="lesion", inputs="age,sex", folds=2)
    local = skinfold.run(data, tmp_path / "local", **options)
    shared = skinfold.run(data, tmp_path / "ray", executor="ray", address=cluster.address, **options)
    assert shared.predictions.equals(local.predictions) and local.predictions["lesion_id"].nunique() == 36


def test_workers_read_the_images_and_check_the_pairs_as_one_process_does(cluster, dataset, tmp_path, monkeypatch):
    def study(name, **options):
        monkeypatch.setenv("SKINFOLD_CACHE", str(tmp_path / f"cache-{name}"))
        return skinfold.run(data, tmp_path / name, **tiny(folds=2), **options)

    data = shutil.copytree(dataset, tmp_path / "data")
    (broken := next(data.rglob("*.jpg"))).write_bytes(b"not a picture")
    local = study("local")
    here, scan = [], ImageStore.scan
    monkeypatch.setattr(ImageStore, "scan", lambda self, path, views: here.append(path.name) or scan(self, path, views))
    monkeypatch.setattr(Pool, "map", None)
    shared = study("ray", executor="ray", address=cluster.address)
    assert here == [broken.name] and len(local.pairs) > 5
    for name in ("pairs.csv", "rejected.csv", "predictions.csv"):
        assert (shared.folder / name).read_bytes() == (local.folder / name).read_bytes()


def test_refusals_faults_and_a_lost_machine(cluster, tmp_path):
    def work(number, tell):
        if number == "refused":
            raise InputError("Not this.")
        tell(1)
        tell(f"Job {1 / number}")
        if number == 3 and not (tmp_path / "waiting").exists():
            (tmp_path / "waiting").write_text(ray.get_runtime_context().get_node_id())
            time.sleep(60)
        return {"number": number}

    def run(*numbers):
        return executor.run("", Batch([Job(None, partial(work, each), 2) for each in numbers]), ALONE)

    def lose_the_machine():
        while not (tmp_path / "waiting").exists():
            time.sleep(0.05)
        other.all_processes["raylet"][0].process.terminate()

    notes, progress = [], Progress(quiet=True)
    progress.note = notes.append
    unseen = dispatch.ray_executor(cluster.address, "auto", "cpu", [tmp_path], [tmp_path / "weights"], progress)
    with pytest.raises(InputError, match=f"does not see {tmp_path / 'weights'}"), unseen:
        pass
    with dispatch.ray_executor(cluster.address, "auto", "cpu", [tmp_path], [], progress) as executor:
        with pytest.raises(InputError, match=r"^Not this\. 1 more job failed\.$"):
            run("refused", 1, "refused")
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            run(0)
        assert notes == ["Job 1.0"]
        here = ray.get_runtime_context().get_node_id()
        (other,) = (each for each in cluster.list_all_nodes() if each.node_id != here)
        executor.actors.sort(key=lambda actor: actor.node != other.node_id)  # a single job goes to the first
        threading.Thread(target=lose_the_machine, daemon=True).start()
        assert run(3) == [{"number": 3}] and run(1, 2) == [{"number": 1}, {"number": 2}]
    assert (tmp_path / "waiting").read_text() == other.node_id and "Going on with 1 worker." in notes


def test_a_job_that_starts_again_counts_once():
    shown = []
    tally = Tally([Job(None, dict, steps=5)], shown.append, None)
    for step in (partial(tally.tell, 0, 3), partial(tally.undo, 0), *[partial(tally.tell, 0, 4)] * 2):
        step()
    tally.finish(0)
    assert shown == [3, -3, 4, 1, 0]


def test_a_worker_for_each_gpu_or_else_each_machine():
    def node(name, alive=True, **resources):
        return {"NodeID": name, "NodeManagerAddress": name, "Alive": alive, "Resources": resources}

    nodes = [node("head"), node("a", CPU=17.0, GPU=2.0), node("b", CPU=4.0), node("gone", False, CPU=8.0, GPU=1.0)]
    assert [(p.node, p.cores, p.gpus) for p in find_actors(nodes, "cuda", "auto")] == [("a", 8, 1)] * 2
    assert [(p.node, p.cores, p.gpus) for p in find_actors(nodes, "cpu", "cpu")] == [("a", 17, 0), ("b", 4, 0)]
    for some, device, cause in [
        (nodes, "cpu", "has GPUs"),
        (nodes[2:], "cuda", "offers a GPU"),
        (nodes, "mps", "use MPS"),
    ]:
        with pytest.raises(InputError, match=cause):
            find_actors(some, device, "auto")


def test_options_that_cannot_work_are_refused_before_anything_is_read(tmp_path, monkeypatch):
    def refused(cause, **options):
        with pytest.raises(InputError, match=cause):
            skinfold.run(tmp_path / "absent", tmp_path / "run", **{"executor": "ray"} | options)

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        refused("No Ray cluster answers", address=f"127.0.0.1:{unused.getsockname()[1]}")
    for address in ("head", "ray://head:10001", "head:port"):
        refused("HOST:PORT", address=address)
    refused('Did you mean "ray"', executor="Ray")
    refused("Add --executor ray", executor="local", address="auto")
    refused("CUDA_VISIBLE_DEVICES", device="cuda:1")
    monkeypatch.setattr(placement, "find_spec", lambda name: None)
    refused("pip install")
