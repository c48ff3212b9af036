"""2D feature extractors of stride 8, which can start from ImageNet."""

from __future__ import annotations

import re
from collections.abc import Mapping

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.models import convnext, resnet, vgg

STRIDE = 8
TIMM_NAMES = {
    "stem.": "features.0.",
    ".conv_dw.": ".block.0.",
    ".norm.": ".block.2.",
    ".mlp.fc1.": ".block.3.",
    ".mlp.fc2.": ".block.5.",
    ".gamma": ".layer_scale",
}


class Vgg16(nn.Module):
    """Conv1 to Conv5, without pool4 and pool5."""

    channels, imagenet, first_layer = 512, "timm/vgg16.tv_in1k", "features.0.weight"

    def __init__(self, inputs: int):
        super().__init__()
        self.features = vgg.make_layers(vgg.cfgs["D"])
        self.features[0] = nn.Conv2d(inputs, 64, 3, padding=1)
        self.features[23] = self.features[30] = nn.Identity()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.features(images)


class ResNet18(nn.Module):
    """Three of its four stages, the third folded back onto the second: 1/13 of VGG's arithmetic."""

    channels, imagenet, first_layer = 128, "timm/resnet18.tv_in1k", "conv1.weight"

    def __init__(self, inputs: int):
        super().__init__()
        whole = resnet.ResNet(resnet.BasicBlock, [2, 2, 2, 1])
        self.conv1, self.bn1 = nn.Conv2d(inputs, 64, 7, 2, 3, bias=False), whole.bn1
        self.layer1, self.layer2, self.layer3 = whole.layer1, whole.layer2, whole.layer3
        self.lateral = nn.Conv2d(256, self.channels, 1)
        self.conv2 = nn.Conv2d(self.channels, self.channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(self.channels)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # A one-channel input has no layout for the first convolution to pass on.
        stem = self.conv1(images).contiguous(memory_format=torch.channels_last)
        stem = functional.max_pool2d(self.bn1(stem).relu_(), 3, 2, 1)
        fine = self.layer2(self.layer1(stem))
        coarse = functional.interpolate(self.lateral(self.layer3(fine)), fine.shape[2:])
        return self.bn2(self.conv2(fine + coarse)).relu_()


class ConvNext(nn.Module):
    """Three stages of ConvNeXt-Pico, joined as ResNet18's are and about as quick."""

    channels, imagenet, first_layer = 128, "timm/convnext_pico.d1_in1k", "features.0.0.weight"

    def __init__(self, inputs: int):
        super().__init__()
        stages = [
            convnext.CNBlockConfig(*it) for it in ((64, 128, 2), (128, 256, 2), (256, None, 6))
        ]
        self.features = convnext.ConvNeXt(stages, stochastic_depth_prob=0.2).features
        self.features[0][0] = nn.Conv2d(inputs, 64, 4, 4)
        self.fine, self.coarse = (
            nn.Sequential(convnext.LayerNorm2d(width), nn.Conv2d(width, self.channels, 1))
            for width in (128, 256)
        )
        self.conv2 = nn.Conv2d(self.channels, self.channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(self.channels)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        height, width = images.shape[2:]
        images = functional.pad(images, (0, -width % 16, 0, -height % 16), "replicate")
        stem = self.features[0](images).contiguous(memory_format=torch.channels_last)
        fine = self.features[1:4](stem)
        coarse = functional.interpolate(self.coarse(self.features[4:](fine)), fine.shape[2:])
        return self.bn2(self.conv2(self.fine(fine) + coarse)).relu_()


Backbone = Vgg16 | ResNet18 | ConvNext
BACKBONES: dict[str, type[Backbone]] = {"vgg16": Vgg16, "resnet18": ResNet18, "convnext": ConvNext}


def _as_in_torchvision(name: str) -> str:
    """timm names the layers of a ConvNeXt otherwise."""
    name = re.sub(r"stages.(\d).blocks", lambda it: f"features.{2 * int(it[1]) + 1}", name)
    name = re.sub(r"stages.(\d).downsample", lambda it: f"features.{2 * int(it[1])}", name)
    for theirs, ours in TIMM_NAMES.items():
        name = name.replace(theirs, ours)
    return name


def start_from(backbone: Backbone, weights: Mapping[str, torch.Tensor]) -> None:
    """As in the paper, extra input slices start with zero filters."""
    own = backbone.state_dict()
    renamed = {_as_in_torchvision(name): value for name, value in weights.items()}
    shared = {name: value for name, value in renamed.items() if name in own}
    first, inputs = shared[backbone.first_layer], own[backbone.first_layer].shape[1]
    extra = (inputs - 3) // 2
    shared[backbone.first_layer] = (
        first.sum(1, keepdim=True)
        if inputs == 1
        else functional.pad(first, (0, 0, 0, 0, extra, extra))
    )
    backbone.load_state_dict({key: it.reshape_as(own[key]) for key, it in shared.items()}, False)


def fuse_batch_norms(backbone: nn.Module) -> None:
    for module in list(backbone.modules()):
        for number in "12":
            if isinstance(norm := getattr(module, f"bn{number}", None), nn.BatchNorm2d):
                setattr(
                    module,
                    f"conv{number}",
                    fuse_conv_bn_eval(getattr(module, f"conv{number}"), norm),
                )
                setattr(module, f"bn{number}", nn.Identity())
