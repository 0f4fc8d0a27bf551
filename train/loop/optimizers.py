"""Muon, and the set of optimizers that updates one network."""

import math
from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from agree_decode.train.loop.checkpoint import StateDict
from agree_decode.train.networks.base import Trainable
from agree_decode.train.settings import TrainingSettings


class Muon(Optimizer):
    """Nesterov momentum, with each matrix's update orthogonalized by Newton-Schulz iteration.

    `torch.optim.Muon` always computes in bfloat16, which most CPUs emulate slowly.
    """

    _MOMENTUM = 0.9
    _NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # maximize the slope at 0
    _NEWTON_SCHULZ_STEPS = 3

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, compute_dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self._compute_dtype = compute_dtype
        # Matrices of one shape are updated together, by batched kernels.
        self._matrices_by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in self.param_groups[0]["params"]:
            self._matrices_by_shape.setdefault(matrix.shape, []).append(matrix)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (param_group,) = self.param_groups
        lr, weight_decay = param_group["lr"], param_group["weight_decay"]
        for (row_count, column_count), matrices in self._matrices_by_shape.items():
            for matrix in matrices:
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            gradients = [cast(Tensor, matrix.grad) for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - self._MOMENTUM)
            updates = torch.stack(gradients).lerp_(torch.stack(momenta), self._MOMENTUM)
            updates = self._orthogonalize_matrices(updates).float()
            scale = max(1, row_count / column_count) ** 0.5
            torch._foreach_mul_(matrices, 1 - lr * weight_decay)
            torch._foreach_add_(matrices, updates.unbind(), alpha=-lr * scale)

    def _orthogonalize_matrices(self, matrices: Tensor) -> Tensor:
        """Approximately orthogonalize `matrices`: [matrix_count, row_count, column_count]."""
        if matrices.shape[1] > matrices.shape[2]:
            return self._orthogonalize_matrices(matrices.mT).mT
        linear, cubic, quintic = self._NEWTON_SCHULZ_COEFFICIENTS
        matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
        matrices = matrices.to(self._compute_dtype)
        for _ in range(self._NEWTON_SCHULZ_STEPS):
            gram = matrices @ matrices.mT
            factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
            matrices = torch.baddbmm(matrices, factor, matrices, beta=linear)
        return matrices


class Optimizers:
    """The optimizers of one network, with gradient clipping and loss scaling."""

    def __init__(
        self, network: Trainable, settings: TrainingSettings, compute_dtype: torch.dtype
    ) -> None:
        self._max_gradient_norm = settings.clip_norm or math.inf
        self._parameters = list(network.parameters())
        self._optimizers = _build_optimizers(network, settings, compute_dtype)
        self._peak_lrs = [optimizer.param_groups[0]["lr"] for optimizer in self._optimizers]
        # The loss scale converges within a few updates, so checkpoints omit it.
        self._grad_scaler = torch.GradScaler(
            network.device.type, init_scale=2.0**12, enabled=compute_dtype == torch.float16
        )

    def step(self, loss: Tensor, lr_factor: float) -> None:
        """Backpropagate `loss`, and update with `lr_factor` times the peak learning rates."""
        torch.autograd.backward(self._grad_scaler.scale(loss))
        for optimizer in self._optimizers:
            self._grad_scaler.unscale_(optimizer)
        gradient_norm = nn.utils.clip_grad_norm_(self._parameters, self._max_gradient_norm)
        if self._grad_scaler.is_enabled():
            # Zero the gradients after a float16 overflow. Skipping the step instead would require
            # a host-device synchronization.
            has_overflow = ~gradient_norm.isfinite()
            for parameter in self._parameters:
                if parameter.grad is not None:
                    parameter.grad.masked_fill_(has_overflow, 0)
        for optimizer, peak_lr in zip(self._optimizers, self._peak_lrs, strict=True):
            optimizer.param_groups[0]["lr"] = peak_lr * lr_factor
            optimizer.step()
            optimizer.zero_grad()
        self._grad_scaler.update()

    def state_dict(self) -> StateDict:
        return {
            f"{optimizer_index}.{parameter_index}.{name}": tensor
            for optimizer_index, optimizer in enumerate(self._optimizers)
            for parameter_index, state in optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }

    def load_state_dict(self, state_dict: StateDict) -> None:
        optimizer_states = [optimizer.state_dict() for optimizer in self._optimizers]
        for key, tensor in state_dict.items():
            optimizer_index, parameter_index, name = key.split(".")
            parameter_states = optimizer_states[int(optimizer_index)]["state"]
            parameter_states.setdefault(int(parameter_index), {})[name] = tensor
        for optimizer, state in zip(self._optimizers, optimizer_states, strict=True):
            optimizer.load_state_dict(state)


def _build_optimizers(
    network: Trainable, settings: TrainingSettings, compute_dtype: torch.dtype
) -> list[Optimizer]:
    lr, weight_decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "adadelta":
        parameters = network.parameters()
        return [torch.optim.Adadelta(parameters, lr, rho=0.95, eps=1e-6, weight_decay=weight_decay)]
    if settings.optimizer == "sgd":
        # The loss is a mean over the batch's tokens, so one embedding row's gradient is small.
        embeddings = network.get_embedding_weights()
        return [
            torch.optim.SGD(
                _exclude_parameters(network, embeddings), lr, weight_decay=weight_decay
            ),
            torch.optim.SGD(embeddings, lr * settings.word_rate_factor, weight_decay=weight_decay),
        ]
    matrices = network.get_hidden_matrices() if settings.optimizer == "muon" else []
    adamw = torch.optim.AdamW(
        _exclude_parameters(network, matrices),
        lr,
        betas=(0.9, 0.98),
        weight_decay=weight_decay,
        fused=True,
    )
    if not matrices:
        return [adamw]
    return [adamw, Muon(matrices, settings.matrix_learning_rate, weight_decay, compute_dtype)]


def _exclude_parameters(network: Trainable, excluded: list[nn.Parameter]) -> list[nn.Parameter]:
    excluded_ids = set(map(id, excluded))
    return [parameter for parameter in network.parameters() if id(parameter) not in excluded_ids]
