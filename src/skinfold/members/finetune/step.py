"""One training step, written once for every device."""

import torch
from torch.nn import functional

from skinfold.members.device import Device
from skinfold.members.finetune.network import Classifier
from skinfold.members.finetune.sampling import EpochSampler
from skinfold.recipe.tuning import Tuning

Tensors = dict[str, torch.Tensor]

_FIRST_LOSS_SCALE, _LOSS_SCALE_GROWTH = 2.0**12, 2 ** (1 / 1000)


class Step:
    """Calling it trains on what `load` last put in place, and leaves the loss in `loss`.

    It reads and writes only tensors that stay where they are, and never waits for the device.
    """

    def __init__(self, model: Classifier, tuning: Tuning, image_size: int, device: Device) -> None:
        self.model, self._tuning, self._device = model, tuning, device
        where, classes = device.torch, model.head.out_features
        self.sampler = EpochSampler(classes, image_size, tuple(layer.share for layer in model.drop_paths))

        self._pixels = torch.zeros(tuning.batch_size, image_size, image_size, 3, dtype=torch.uint8, device=where)
        self._numbers = torch.zeros(tuning.batch_size, sum(self.sampler.widths.values()), device=where)
        widths = self.sampler.widths
        self._drawn = dict(zip(widths, self._numbers.split([*widths.values()], 1), strict=True))
        for layer, keep in zip(model.drop_paths, self._drawn["keep"].unbind(1), strict=True):
            layer.scale = keep if tuning.drop_path else None
        self._places = torch.arange(image_size, device=where)
        is_weighted = tuning.loss == "focal" and classes == 2
        weights = [1 - tuning.focal_alpha, tuning.focal_alpha] if is_weighted else [1.0] * classes
        self._class_weights = torch.tensor(weights, device=where)
        self.loss = torch.zeros((), device=where)
        self._loss_scale = torch.tensor(_FIRST_LOSS_SCALE, device=where) if device.precision == "fp16" else None

        self._optimiser = torch.optim.Adam(
            [
                {"params": part.parameters(), "lr": torch.zeros((), device=where)}
                for part in (model.network, model.head)
            ],
            weight_decay=tuning.weight_decay,
            decoupled_weight_decay=tuning.optimiser == "adamw",
            fused=True,
            capturable=device.is_cuda,
        )
        self._optimiser._warned_capturable_if_run_uncaptured = True
        self.trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
        self.weights: Tensors = model.state_dict()
        self.moments: Tensors = {}
        for name, parameter in self.trained.items():  # made now, where torch would wait for the first step
            state = {"step": torch.zeros((), device=where)}
            state |= {moment: torch.zeros_like(parameter) for moment in ("exp_avg", "exp_avg_sq")}
            self._optimiser.state[parameter] = state
            self.moments |= {f"{kind}/{name}": tensor for kind, tensor in state.items()}

    @property
    def state(self) -> Tensors:
        """All that a step changes."""
        return self.weights | self.moments | ({} if self._loss_scale is None else {"loss_scale": self._loss_scale})

    def load(self, pixels: torch.Tensor, numbers: torch.Tensor) -> None:
        self._pixels.copy_(pixels)
        self._numbers.copy_(numbers)

    def __call__(self) -> None:
        images = self.images()
        with self._device.autocast(self._device.is_cuda or not self._device.bf16, cache=False):  # no faster on a CPU
            logits = self.model(images)
        gamma = self._tuning.focal_gamma if self._tuning.loss == "focal" else 0
        loss = focal_loss(logits, self._drawn["targets"] * self._class_weights, gamma)
        self._optimiser.zero_grad()
        with torch.autograd.set_multithreading_enabled(False):  # else all jobs on a GPU would share one thread
            loss.backward(self._loss_scale)
        if self._loss_scale is not None:
            self._unscale(self._loss_scale)
        if self._tuning.clip:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._tuning.clip)
        for group, rate in zip(self._optimiser.param_groups, self._drawn["rates"][0], strict=True):
            group["lr"].copy_(rate)
        self._optimiser.step()
        self.loss.copy_(loss.detach())

    def _unscale(self, scale: torch.Tensor) -> None:
        """Dynamic loss scaling, without which fp16's gradients underflow (Micikevicius et al. 2018).

        A step that overflows is skipped. torch's GradScaler keeps its scale where a checkpoint could not restore it.
        """
        gradients = [each.grad for each in self.trained.values() if each.grad is not None]
        torch._foreach_div_(gradients, scale)
        has_overflowed = ~torch.nn.utils.get_total_norm(gradients).isfinite()
        self._optimiser.found_inf = has_overflowed.float()  # type: ignore[attr-defined]
        scale.mul_(torch.where(has_overflowed, 0.5, _LOSS_SCALE_GROWTH))

    def images(self) -> torch.Tensor:
        """The batch as the network sees it: augmented, and each image mixed with its neighbour."""
        images, drawn = self._pixels.permute(0, 3, 1, 2).float(), self._drawn
        if self._tuning.augment:
            grid = functional.affine_grid(drawn["warp"].reshape(-1, 2, 3), list(images.shape), align_corners=False)
            images = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
            images = (images * drawn["gain"][:, :, None, None]).clamp(max=255)
        if self._tuning.mixup or self._tuning.cutmix:
            start, end = drawn["box"][0].view(2, 2, 1)
            rows, columns = (self._places >= start) & (self._places < end)
            own = drawn["blend"][0] * ~(rows[:, None] & columns)
            images = torch.lerp(images.roll(1, 0), images, own)
        return images


def focal_loss(logits: torch.Tensor, targets: torch.Tensor, gamma: float) -> torch.Tensor:
    """Focal loss (Lin et al. 2017) against soft, weighted targets. With `gamma` 0 it is cross-entropy."""
    log_p = logits.log_softmax(dim=1)
    focus = (1 - log_p.exp()).clamp(min=1e-6) ** gamma  # at 0 its gradient would be infinite
    return -(targets * focus * log_p).sum(dim=1).mean()


def copy_of(tensors: Tensors) -> Tensors:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def overwrite(tensors: Tensors, source: Tensors) -> None:
    """In place, so that a captured step sees the new values."""
    torch._foreach_copy_(list(tensors.values()), [source[name] for name in tensors])
