"""The benchmark's networks that no library builds in one call. Importing this imports PyTorch.

They have the layers of the published models that they are named after, and so take the same work.
"""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from rocm_ep._tools.zoo.pytorch import Wrapper

_BOX_BINS, _CLASSES = 16, 80


def _unit(channels: int, filters: int, taps: int = 1, stride: int = 1) -> Any:
    convolution = nn.Conv2d(channels, filters, taps, stride, taps // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.SiLU())


def _cross_stage(channels: int, filters: int, depth: int, *, residual: bool = False) -> Any:
    """YOLOv8's C2f: half of the channels pass through a chain of bottlenecks, all of whose results are joined."""
    half = filters // 2
    chain = (nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(depth))

    def run(layers: Any, x: Any) -> Any:
        kept = list(layers[0](x).chunk(2, 1))
        for bottleneck in layers[1:-1]:
            result = bottleneck(kept[-1])
            kept.append(result + kept[-1] if residual else result)
        return layers[-1](torch.cat(kept, 1))

    return Wrapper(nn.ModuleList([_unit(channels, filters), *chain, _unit((depth + 2) * half, filters)]), run)


def yolov8s() -> Any:
    def stage(filters: int, depth: int) -> Any:
        return nn.Sequential(_unit(filters // 2, filters, 3, 2), _cross_stage(filters, filters, depth, residual=True))

    def heads(hidden: int, outputs: int) -> Any:
        stacks = (
            (_unit(n, hidden, 3), _unit(hidden, hidden, 3), nn.Conv2d(hidden, outputs, 1)) for n in (128, 256, 512)
        )
        return nn.ModuleList(nn.Sequential(*stack) for stack in stacks)

    parts = {
        "backbone": nn.ModuleList([nn.Sequential(_unit(3, 32, 3, 2), stage(64, 1), stage(128, 2)), stage(256, 2)]),
        "before_pools": nn.Sequential(stage(512, 1), _unit(512, 256)),
        "after_pools": _unit(1024, 512),
        "upward": nn.ModuleList([_cross_stage(768, 256, 1), _cross_stage(384, 128, 1)]),
        "halving": nn.ModuleList([_unit(128, 128, 3, 2), _unit(256, 256, 3, 2)]),
        "downward": nn.ModuleList([_cross_stage(384, 256, 1), _cross_stage(768, 512, 1)]),
        "boxes": heads(64, 4 * _BOX_BINS),
        "classes": heads(128, _CLASSES),
        "expectation": nn.Conv2d(_BOX_BINS, 1, 1, bias=False),
    }
    return Wrapper(nn.ModuleDict(parts), _detect)


def _detect(net: Any, image: Any) -> Any:
    fine = net.backbone[0](image)
    middle = net.backbone[1](fine)
    pooled = [net.before_pools(middle)]
    pooled += (functional.max_pool2d(pooled[-1], 5, 1, 2) for _ in range(3))
    pyramid = [net.after_pools(torch.cat(pooled, 1))]
    for merge, lateral in zip(net.upward, (middle, fine), strict=True):
        pyramid.append(merge(torch.cat([functional.interpolate(pyramid[-1], scale_factor=2.0), lateral], 1)))
    levels = [pyramid.pop()]
    for halve, merge in zip(net.halving, net.downward, strict=True):
        levels.append(merge(torch.cat([halve(levels[-1]), pyramid.pop()], 1)))
    both = zip(net.boxes, net.classes, levels, strict=True)
    found = torch.cat([torch.cat([box(level), kind(level)], 1).flatten(2) for box, kind, level in both], 2)
    bins, scores = found.split((4 * _BOX_BINS, _CLASSES), 1)
    distances = net.expectation(bins.reshape(1, 4, _BOX_BINS, -1).transpose(1, 2).softmax(1))
    before, after = distances.reshape(1, 4, -1).chunk(2, 1)
    return torch.cat([(after - before) / 2, before + after, scores.sigmoid()], 1)


def arcface() -> Any:
    """With an IResNet-50."""

    def block(channels: int, filters: int, stride: int) -> Any:
        first, second = nn.Conv2d(channels, filters, 3, 1, 1), nn.Conv2d(filters, filters, 3, stride, 1)
        main = nn.Sequential(nn.BatchNorm2d(channels), first, nn.PReLU(filters), second)
        shortcut = nn.Identity() if stride == 1 else nn.Conv2d(channels, filters, 1, stride)
        return Wrapper(nn.ModuleList([main, shortcut]), lambda paths, x: paths[0](x) + paths[1](x))

    blocks = (
        block(filters, filters, 1) if place else block(max(filters // 2, 64), filters, 2)
        for filters, depth in ((64, 3), (128, 4), (256, 14), (512, 3))
        for place in range(depth)
    )
    embedding = nn.BatchNorm2d(512), nn.Flatten(), nn.Linear(512 * 7 * 7, 512)
    return nn.Sequential(nn.Conv2d(3, 64, 3, 1, 1), nn.PReLU(64), *blocks, *embedding)


def upscaler() -> Any:
    """Real-ESRGAN's compact network, which doubles an image's size."""
    hidden = (layer for channels in (3, *[64] * 16) for layer in (nn.Conv2d(channels, 64, 3, 1, 1), nn.PReLU(64)))
    detail = nn.Sequential(*hidden, nn.Conv2d(64, 12, 3, 1, 1), nn.PixelShuffle(2))
    # Untrained, the detail is faint, and the whole image would hide an error in it.
    return Wrapper(detail, lambda net, image: net(image) + functional.interpolate(image, scale_factor=2.0) / 100)


def bilstm() -> Any:
    return Wrapper(nn.LSTM(512, 256, num_layers=2, bidirectional=True), lambda net, steps: net(steps)[0])


def attention() -> Any:
    return Wrapper(nn.Identity(), lambda _, *operands: functional.scaled_dot_product_attention(*operands))


def clip_b32() -> Any:
    library = importlib.import_module("transformers")
    network = library.CLIPVisionModelWithProjection(library.CLIPVisionConfig())
    return Wrapper(network, lambda net, image: net(image).image_embeds)


def whisper_small_encoder() -> Any:
    library = importlib.import_module("transformers")
    heads = {"encoder_attention_heads": 12, "decoder_attention_heads": 12}
    config = library.WhisperConfig(d_model=768, encoder_layers=12, encoder_ffn_dim=3072, decoder_layers=1, **heads)
    return Wrapper(library.WhisperModel(config).encoder, lambda net, frames: net(frames).last_hidden_state)


def hifi_gan() -> Any:
    library = importlib.import_module("transformers")
    return library.SpeechT5HifiGan(library.SpeechT5HifiGanConfig(initializer_range=0.025))


def sd15_unet() -> Any:
    network = importlib.import_module("diffusers").UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    return Wrapper(network, lambda net, *inputs: net(*inputs).sample)


def sd15_decoder() -> Any:
    network = importlib.import_module("diffusers").AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[128, 256, 512, 512],
        layers_per_block=2,
    )
    return Wrapper(network, lambda net, latents: net.decode(latents).sample)


ARCHITECTURES: Mapping[str, Callable[[], Any]] = {
    build.__name__: build
    for build in (
        yolov8s,
        arcface,
        upscaler,
        bilstm,
        attention,
        clip_b32,
        whisper_small_encoder,
        hifi_gan,
        sd15_unet,
        sd15_decoder,
    )
}
