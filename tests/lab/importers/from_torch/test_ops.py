"""Each known ATen op against torch itself. Many share a module, because an export is slow."""

import torch
from torch import nn
from torch.nn import functional as F

from tests.support.torch_models import Calling, check_against_torch


def check(*calls, shape=(2, 4, 6, 8)):
    """The ATen ops that stayed opaque."""
    torch.manual_seed(0)
    layers = {f"layer{i}": call for i, call in enumerate(calls) if isinstance(call, nn.Module)}
    module = Calling(lambda x, **_: {f"y{i}": call(x) for i, call in enumerate(calls)}, **layers)
    with torch.no_grad():
        for tensor in module.state_dict().values():
            if tensor.is_floating_point():
                tensor.add_(torch.rand_like(tensor) / 4)
    graph = check_against_torch(module, torch.randn(shape))
    return [node.attrs["target"] for node in graph.nodes if node.op == "aten"]


def test_elementwise():
    assert not check(
        *(torch.abs, torch.neg, torch.exp, torch.erf, torch.sin, torch.cos, torch.tanh),
        *(F.relu, F.relu6, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.elu, F.sigmoid),
        nn.GELU("tanh"),
        nn.LeakyReLU(0.3),
        nn.PReLU(4),
        nn.Hardtanh(-0.5, 2),
        lambda x: (x * x + 1).sqrt().log().add(2).rsqrt().reciprocal(),
        lambda x: torch.sub(x, x[0], alpha=3) / 7 + (1 - x) ** 3,
        lambda x: torch.maximum(x, x[1]).minimum(x[0]).clamp(max=0.5),
        lambda x: x.masked_fill(torch.arange(8) > 3, -2.0),
        lambda x: torch.where(torch.arange(8) > 3, x, 0.5),
        lambda x: x.long() / 2 + x.double(),
    )


def test_movement():
    assert not check(
        lambda x: x.permute(0, 2, 3, 1).flatten(1).t().contiguous().unsqueeze(0).squeeze(),
        lambda x: x[:, -1, 1:-1, ::3].transpose(-1, 0),
        lambda x: x[:1].expand(3, -1, -1, -1).repeat(2, 1, 1, 2, 1),
        lambda x: torch.cat([*x.split(3, 1)[::-1], x.chunk(2, 1)[0]], 1),
        lambda x: torch.cat([torch.tensor([]), x], -2),
        lambda x: torch.stack(x.unbind(1), -2),
        lambda x: F.pad(x, (1, 2, 0, 3), value=1.5),
        lambda x: F.embedding(x.abs().long(), x.reshape(-1, 8)),
        lambda x: x.index_select(2, torch.tensor([5, 0])),
    )


def test_products_and_reductions():
    mask = torch.ones(6, 6, dtype=torch.bool).tril(-1)
    assert not check(
        nn.Linear(8, 3),
        lambda x: x @ x.mT,
        lambda x: torch.addmm(x[0, 0, 0, :6], x[0, 0], x[1, 1].T, beta=2, alpha=0.5),
        lambda x: torch.einsum("...ij, ...kj -> ...ik", x, x),
        lambda x: F.scaled_dot_product_attention(x, x, x, mask, scale=0.2),
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: x.sum(1) + x.amax(1) + x.amin(1),
        lambda x: x.mean((-1, -2)),
        lambda x: x.softmax(1) + x.log_softmax(-1),
    )


def test_layers():
    assert not check(
        nn.Conv2d(4, 6, 3, 2, 1, groups=2),
        nn.Conv2d(4, 2, (2, 3), padding="same", dilation=(1, 2)),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3, padding=2), nn.MaxPool1d(3)),
        nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv3d(1, 2, 2), nn.AvgPool3d(2)),
        nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveAvgPool2d((3, 2)),
        nn.Upsample(scale_factor=2),
        nn.Upsample((7, 9), mode="bilinear", align_corners=True),
        nn.BatchNorm2d(4),
        nn.BatchNorm2d(4, affine=False),
        nn.LayerNorm((6, 8)),
        nn.GroupNorm(2, 4),
    )


def test_a_case_that_we_do_not_cover_runs_opaque():
    assert check(
        nn.AdaptiveAvgPool2d((4, 3)),
        nn.Upsample(scale_factor=1.5),
        nn.Upsample(scale_factor=1.3, mode="bilinear"),
        nn.AvgPool2d(2, divisor_override=3),
        nn.ReflectionPad2d(1),
    ) == [
        "aten.adaptive_avg_pool2d.default",
        "aten.upsample_nearest2d.vec",
        "aten.upsample_bilinear2d.vec",
        "aten.avg_pool2d.default",
        "aten.pad.default",
    ]


def test_unknown_ops_run_opaque_with_any_kind_of_argument():
    opaque = check(
        lambda x: x.sort(1, descending=True).indices,
        lambda x: torch.fft.rfft(x, norm="ortho").mul(1j).abs(),
        lambda x: x[:, torch.tensor([2, 0])].cumsum(0, dtype=torch.float64),
        lambda x: torch.view_as_complex(F.conv2d(x, x[:, :, :1, :1]).unflatten(-1, (4, 2))),
        nn.InstanceNorm2d(4),
        nn.Sequential(nn.Flatten(2), nn.GRU(48, 3), Calling(lambda pair: pair[0])),
    )
    assert {"aten.sort.default", "aten.fft_rfft.default", "aten.index.Tensor"} <= set(opaque)
