"""torchvision's convolutional detectors, with their post-processing."""

# mypy: allow-subclassing-any, allow-untyped-decorators

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
import torchvision
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from .calibration import calibrate_batch_norm, calibrate_layer, photos
from .selection import MLPERF_CLASSES
from .workload import Workload, plain

BOXES = ("boxes", "scores", "labels")
MASKS = (*BOXES, "masks")
SMALL = {"num_classes": 21, "min_size": 416, "box_score_thresh": 0.2}


class Detector(nn.Module):
    """Gives a torchvision detector the MLPerf signature: one image in, flat tensors out."""

    def __init__(self, model: nn.Module, keys: Sequence[str] = BOXES):
        super().__init__()
        self.model, self.keys = model, keys

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        found = self.model([images[0]])[0]
        return tuple(found[key] for key in self.keys)


def retinanet() -> Workload:
    """MLPerf's RetinaNet: ResNeXt50-32x4d FPN, 800x800, 264 classes, 31.7 million scores."""
    backbone = resnet_fpn_backbone(
        backbone_name="resnext50_32x4d",
        weights=None,
        norm_layer=nn.BatchNorm2d,
        returned_layers=[2, 3, 4],
        extra_blocks=LastLevelP6P7(256, 256),
    )
    calibrate_batch_norm(backbone)
    model = detection.RetinaNet(backbone, MLPERF_CLASSES, min_size=800, max_size=800).eval()
    images = photos(800)

    def run() -> object:
        return model.head(list(backbone(model.transform([images[0][0]])[0].tensors).values()))

    calibrate_layer(run, model.head.regression_head.bbox_reg, 0.25)
    calibrate_layer(run, model.head.classification_head.cls_logits, 1.0, passing=3e-4)
    return Workload(Detector(model), [(image,) for image in images])


class Batched(nn.Module):
    """A torchvision detector on several images, with the rows of all in one list."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        found = self.model(list(images))
        for number, rows in enumerate(found):
            rows["labels"] = rows["labels"] + 1000 * number
        return tuple(torch.cat([rows[key] for rows in found]) for key in BOXES)


def retinanet_batch() -> Workload:
    """Eight images. A label's thousands number its image."""
    one = retinanet()
    images = torch.cat([image for (image,) in one.data_sets])
    images = torch.cat([images, images.flip(3), images.flip(2)])[:8]
    return plain(Batched(one.module.model), [(images,)], ("images",), BOXES)


class ResNetLevels(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        net = torchvision.models.resnet34()
        stem = (net.conv1, net.bn1, net.relu, net.maxpool, net.layer1, net.layer2)
        self.stages = nn.ModuleList([nn.Sequential(*stem), net.layer3, net.layer4])
        self.out_channels = [128, 256, 512]

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        levels = {}
        for number, stage in enumerate(self.stages):
            levels[str(number)] = x = stage(x)
        return levels


def ssd_resnet34() -> Workload:
    """SSD on ResNet-34: one threshold, top-k and pair of gathers for each of 20 classes."""
    backbone = ResNetLevels()
    calibrate_batch_norm(backbone)
    boxes = DefaultBoxGenerator([[2], [2, 3], [2, 3]])
    model = detection.ssd.SSD(backbone, boxes, (300, 300), 21, score_thresh=0.3).eval()
    images = photos(300)
    for layer in model.head.classification_head.module_list:
        calibrate_layer(lambda: model([images[0][0]]), layer, 1.0)
    return Workload(Detector(model), [(image,) for image in images], opset=11)


def two_stage(
    kind: Callable[..., nn.Module], keys: Sequence[str], images: list[Tensor], **settings: float
) -> Workload:
    backbone = resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=nn.BatchNorm2d
    )
    calibrate_batch_norm(backbone)
    model = kind(backbone, **settings).eval()
    layers = [
        (model.rpn.head.cls_logits, 1.0),
        (model.rpn.head.bbox_pred, 0.2),
        (model.roi_heads.box_predictor.cls_score, 1.0),
    ]
    if "masks" in keys:
        layers.append((model.roi_heads.mask_predictor.mask_fcn_logits, 2.0))
    for layer, spread in layers:
        calibrate_layer(lambda: model([images[0][0]]), layer, spread)
    return Workload(Detector(model, keys), [(image,) for image in images], outputs=keys, opset=16)


def faster_rcnn() -> Workload:
    """Two stages: RoiAlign and matrix products run on a data-dependent number of rows."""
    return two_stage(detection.FasterRCNN, BOXES, photos(416), max_size=416, **SMALL)


def faster_rcnn_800() -> Workload:
    """At torchvision's defaults."""
    return two_stage(detection.FasterRCNN, BOXES, photos(800, 1066), num_classes=91)


def faster_rcnn_any_size() -> Workload:
    """The graph computes its own resized and padded size from the image's, in float32."""
    workload = two_stage(detection.FasterRCNN, BOXES, photos(416), max_size=640, **SMALL)
    sizes = ((375, 500), (480, 301), (200, 640))
    pairs = zip(photos(640), sizes, strict=True)
    data = [(image[..., :height, :width].contiguous(),) for image, (height, width) in pairs]
    return replace(workload, data_sets=data, free_axes={"images": {2: "height", 3: "width"}})


def mask_rcnn() -> Workload:
    """Adds convolutions on a data-dependent batch, and a Loop that pastes each mask."""
    return two_stage(detection.MaskRCNN, MASKS, photos(416), max_size=416, **SMALL)


def mask_rcnn_800() -> Workload:
    """At torchvision's defaults. One image, since its masks take 340 MB."""
    return two_stage(detection.MaskRCNN, MASKS, photos(800, 1066)[:1], num_classes=91)
