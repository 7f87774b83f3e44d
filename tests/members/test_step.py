import copy

import numpy as np
import pytest
import torch
from timm.layers import DropPath
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torchvision.ops import sigmoid_focal_loss
from tuning import BENCHMARK, EVERYTHING, PLAIN, Problem

from skinfold.members.device import choose_device
from skinfold.members.export import network_graph
from skinfold.members.finetune.capture import NotCaptured, captured
from skinfold.members.finetune.sampling import EpochSampler
from skinfold.members.finetune.step import copy_of, focal_loss
from skinfold.members.tta import finetune_views
from skinfold.recipe.files import load_recipe
from skinfold.splits.training_sets import Examples


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    return Problem(tmp_path_factory.mktemp("problem"))


def batches(problem, step, tuning, seed=0):
    rows, numbers = step.sampler.epoch(problem.sets().originals, tuning, 1, 1, np.random.default_rng(seed))
    pixels = problem.tuner().pixels.batches(rows.ravel(), tuning.batch_size)
    return list(zip(rows, pixels, torch.from_numpy(numbers), strict=True))


@pytest.mark.parametrize(("name", "optimiser"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)])
def test_the_step_is_a_plain_pytorch_loops(problem, name, optimiser):
    tuning = PLAIN.but({"optimiser": name, "weight_decay": 0.1, "clip": 0.5, "label_smoothing": 0.1})
    step, run = problem.tuner("test_vit").start(problem.sets(), tuning)
    model = copy.deepcopy(step.model)
    groups = [{"params": model.network.parameters(), "lr": 0.003}, {"params": model.head.parameters(), "lr": 0.01}]
    plain = optimiser(groups, weight_decay=0.1)
    for rows, pixels, numbers in 2 * batches(problem, step, tuning):
        step.load(pixels, numbers)
        run()
        logits = model(pixels.permute(0, 3, 1, 2).float())
        loss = functional.cross_entropy(logits, torch.tensor(problem.labels[rows]), label_smoothing=0.1)
        plain.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        plain.step()
        assert step.loss.item() == pytest.approx(loss.item(), rel=1e-3)


def test_fp16_scales_its_loss_and_skips_a_step_that_overflows(problem):
    half, full = (
        problem.tuner("test_vit", choose_device("cpu", each)).start(problem.sets(), PLAIN)[0]
        for each in ("fp16", "fp32")
    )
    for _ in range(3):
        half(), full()
    assert half.loss.item() == pytest.approx(full.loss.item(), rel=0.01)
    assert torch.allclose(half.model.head.weight.grad, full.model.head.weight.grad, atol=0.01)

    half.state["loss_scale"].fill_(2.0**60)
    before = copy_of(half.state)
    half()
    assert [name for name, each in half.state.items() if not torch.equal(each, before[name])] == ["loss_scale"]
    assert half.state["loss_scale"] == 2.0**59


def test_focal_loss_is_torchvisions_and_has_a_gradient_at_certainty():
    margins, labels = torch.tensor([-3.0, 0.5, 2.0, 60.0], requires_grad=True), torch.tensor([1, 0, 1, 1])
    targets = torch.eye(2)[labels] * torch.tensor([0.7, 0.3])
    loss = focal_loss(torch.stack([0 * margins, margins], dim=1), targets, gamma=0.5)
    assert loss.item() == pytest.approx(sigmoid_focal_loss(margins, labels.float(), 0.3, 0.5, "mean").item())
    loss.backward()
    assert margins.grad.isfinite().all()


@pytest.mark.parametrize("mixing", [{"mixup": 1}, {"cutmix": 1}, {"mixup": 1, "cutmix": 1}])
def test_a_mixed_images_label_is_its_share_of_the_pixels(problem, mixing):
    tuning = PLAIN.but(mixing)
    step, _ = problem.tuner().start(problem.sets(), tuning)
    shares = []
    for rows, pixels, numbers in batches(problem, step, tuning) + batches(problem, step, tuning, 1):
        step.load(torch.tensor(problem.labels[rows]).view(-1, 1, 1, 1).expand_as(pixels), numbers)
        targets = dict(zip(step.sampler.widths, numbers.split([*step.sampler.widths.values()], 1), strict=True))[
            "targets"
        ]
        shares += step.images().mean(dim=(1, 2, 3)).tolist()
        assert shares[-8:] == pytest.approx(targets[:, 1].tolist(), abs=1e-5)
    assert any(0.1 < share < 0.9 for share in shares)


def test_augmentation_changes_every_image_and_keeps_its_brightness_roughly(problem):
    tuning = PLAIN.but({"augment": True})
    step, _ = problem.tuner().start(problem.sets(), tuning)
    _, pixels, numbers = batches(problem, step, tuning)[0]
    step.load(pixels, numbers)
    before, after = pixels.permute(0, 3, 1, 2).float(), step.images()
    assert (after - before).abs().mean(dim=(1, 2, 3)).min() > 10
    assert (after.mean(dim=(1, 2, 3)) / before.mean(dim=(1, 2, 3))).tolist() == pytest.approx([1] * 8, abs=0.27)


def test_sampling_schedule_and_drop_path_follow_the_settings():
    examples, sampler = Examples(np.arange(4000), 1 * (np.arange(4000) < 400)), EpochSampler(2, 32, (0.0, 0.5, 1.0))

    def drawn(epoch=0, **changes):
        return sampler.epoch(examples, PLAIN.but(changes), epoch, 1, np.random.default_rng(0))

    assert sorted(drawn()[0].ravel()) == list(range(4000))
    assert (drawn(sampler="balanced")[0] < 400).mean() == pytest.approx(0.5, abs=0.03)
    keep = drawn(drop_path=0.4)[1][..., -3:].reshape(-1, 3)
    assert (keep == 0).mean(axis=0) == pytest.approx([0, 0.2, 0.4], abs=0.03)
    assert keep.mean(axis=0) == pytest.approx([1, 1, 1], abs=0.05)
    rates = np.concatenate([drawn(n, schedule="cosine", epochs=4, warm_up_epochs=1.5)[1][:, 0, 0] for n in range(4)])
    assert rates[[0, 375, 750, 1375, -1]] / 0.003 == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.01)


def test_the_sixteen_views_are_distinct_and_the_first_is_the_image():
    image = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    views = finetune_views(image, 16)
    turns = {each.rot90(k, (2, 3)).numpy().tobytes() for each in (image, image.flip(3)) for k in range(4)}
    assert torch.equal(views[0], image) and {view.numpy().tobytes() for view in views[:8]} == turns
    assert len({view.numpy().tobytes() for view in views}) == 16


class Recording(TorchDispatchMode):
    """Does on the CPU what a CUDA graph does: a replay repeats the kernels on the same memory, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        # Attention is tagged as random for its dropout, which is switched off.
        is_random = torch.Tag.nondeterministic_seeded in function.tags and "scaled_dot_product" not in str(function)
        if is_random or "_local_scalar_dense" in str(function):
            raise RuntimeError(f"{function} waits for the device or draws a random number")
        result = function(*args, **(kwargs or {}))
        if function.namespace == "aten":
            self.calls.append((function, args, kwargs or {}, result))
        return result

    def replay(self):
        with torch.no_grad():
            for function, args, kwargs, result in self.calls:
                for old, new in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True):
                    if isinstance(old, torch.Tensor) and new is not None and old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)


def recorded(step):
    with Recording() as recording:
        step()
    return recording.replay


@pytest.mark.parametrize("name", ["test_efficientnet", "test_vit", "test_convnext"])
def test_a_replay_of_the_steps_kernels_trains_as_the_step_does(problem, name):
    (eager, _), (step, _) = (problem.tuner(name).start(problem.sets(), EVERYTHING) for _ in range(2))
    replay = captured(step, recorded)
    for _, pixels, numbers in batches(problem, step, EVERYTHING):
        for each, run in [(eager, eager), (step, replay)]:
            each.load(pixels, numbers)
            run()
        assert step.loss.item() == pytest.approx(eager.loss.item(), rel=1e-5)


def failing(step):
    step()
    raise RuntimeError("operation not permitted when stream is capturing")


def forgetting_the_backbone(step):
    def replay():
        kept = copy_of(step.model.network.state_dict())
        step()
        step.model.network.load_state_dict(kept)

    return replay


@pytest.mark.parametrize(
    ("capture", "reason"),
    [(failing, "not permitted"), (lambda step: lambda: None, "differs"), (forgetting_the_backbone, "differs")],
)
def test_a_capture_that_fails_or_differs_is_refused_and_changes_nothing(problem, capture, reason):
    step, _ = problem.tuner().start(problem.sets(), PLAIN.but({"learning_rate": 1e-5}))
    before = copy_of(step.state)
    with pytest.raises(NotCaptured, match=reason):
        captured(step, capture)
    assert all(torch.equal(tensor, before[name]) for name, tensor in step.state.items())


HAM = load_recipe("ham20000", {})


def check_freezing(problem, name, tuning):
    """The first stages keep their weights and statistics, and have no gradients; the rest train."""
    step, run = problem.tuner(name).start(problem.sets(), tuning)
    step.model.eval().train()
    before = copy_of(step.weights)
    for _ in range(3):  # the head starts at zero, and so do some blocks' scales
        run()
    changed = [name for name, tensor in step.weights.items() if not torch.equal(tensor, before[name])]
    frozen = {name for name, each in step.model.named_parameters() if not each.requires_grad}
    owners = {name.rpartition(".")[0] for name in frozen}
    first = next(name for name, each in step.model.named_parameters() if each.ndim > 1 and "rel" not in name)
    assert step.loss.isfinite() and first in frozen and 0.1 < len(frozen) / len([*step.model.parameters()]) < 0.7
    assert all(each.grad is None for name, each in step.model.named_parameters() if name in frozen)
    assert not [name for name in changed if name in frozen or ("running" in name and name.rpartition(".")[0] in owners)]
    assert len(set(changed) & set(step.trained)) > 0.5 * len(step.trained)
    assert step.model.mean.flatten().tolist() == pytest.approx([123.675, 116.28, 103.53])
    return frozen


@pytest.mark.parametrize(
    ("name", "last_frozen", "first_trained"),
    [("resnet18", "layer2.1.bn2.bias", "layer3.0.conv1.weight"), ("test_vit", "pos_embed", "blocks.3.norm1.weight")],
)
def test_the_first_half_of_the_stages_is_frozen(problem, name, last_frozen, first_trained):
    frozen = check_freezing(problem, name, HAM.finetune.but({"batch_size": 4}))
    assert f"network.{last_frozen}" in frozen and f"network.{first_trained}" not in frozen


@pytest.mark.slow
@pytest.mark.parametrize("name", HAM.backbones)
def test_each_of_ham20000s_backbones_builds_freezes_steps_and_exports_at_224_px(tmp_path, name):
    problem = Problem(tmp_path, size=224)
    check_freezing(problem, name, HAM.tuning_of(name).but({"batch_size": 2}))
    assert problem.tuner(name).blueprint.size.macs > 1e8 and HAM.member(name).family
    model, images = problem.tuner(name).blueprint.build(2, torch.device("cpu")).eval(), 255 * torch.rand(1, 3, 224, 224)
    torch.nn.init.normal_(model.head.weight)
    assert torch.allclose(model.logits_from(model.features(images)), model(images), rtol=1e-3, atol=1e-4)
    assert network_graph(model, 224)


@pytest.mark.parametrize("name", BENCHMARK.backbones)
def test_each_of_the_benchmarks_backbones_takes_a_step_with_its_own_settings(tmp_path, name):
    problem, tuning = Problem(tmp_path, size=64), BENCHMARK.tuning_of(name).but({"batch_size": 4})
    tuner = problem.tuner(name, tag=BENCHMARK.member(name).tag)
    step, run = tuner.start(problem.sets(), tuning)
    first, random_state = next(step.model.network.parameters()), torch.get_rng_state()
    before = first.detach().clone()
    run()
    run()
    assert step.loss.isfinite() and first.grad.any() and not torch.equal(first, before)
    assert torch.equal(random_state, torch.get_rng_state())
    assert not any(isinstance(module, DropPath) for module in step.model.modules())
    assert bool(step.model.drop_paths) == (name != "densenet121")
    assert tuner.blueprint.backbone.tag.endswith("in1k") and "_ft_" not in tuner.blueprint.backbone.tag
