"""Transformers, and layers of them whose sizes come from data."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from .calibration import photos
from .workload import Workload, plain


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        import transformers  # takes seconds, and few workloads need it

        self.net = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        visible = mask[:, None, None, :].bool().expand(-1, 1, ids.shape[1], -1)
        return self.net(input_ids=ids, attention_mask=visible).last_hidden_state


def bert_base() -> Workload:
    def batch(rows: int, length: int) -> tuple[Tensor, Tensor]:
        used = torch.linspace(length, length // 2, rows).long()
        return torch.randint(30000, (rows, length)), (torch.arange(length) < used[:, None]).long()

    axes = {0: "batch", 1: "length"}
    data = [batch(1, 128), batch(16, 384)]
    return plain(Bert(), data, ("ids", "mask"), ("hidden",), {"ids": axes, "mask": axes})


def vit_b16() -> Workload:
    net = torchvision.models.vit_b_16()
    nn.init.normal_(net.heads.head.weight, std=0.02)
    images = torch.cat(photos(224))
    data = [(images[:1],), (images.repeat(11, 1, 1, 1)[:32],)]
    return plain(net, data, ("images",), ("logits",), {"images": {0: "batch"}})


class RtDetr(nn.Module):
    """Chooses 300 queries by top-k, samples with GridSample, and keeps the 100 best detections."""

    def __init__(self) -> None:
        super().__init__()
        import transformers

        config = transformers.RTDetrConfig(num_labels=80, freeze_backbone_batch_norms=False)
        self.net = transformers.RTDetrForObjectDetection(config)
        for name, layer in self.net.named_modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
            elif isinstance(layer, nn.BatchNorm2d) and name.endswith("layer.2.normalization"):
                layer.weight.fill_(0.2)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        found = self.net(pixel_values=images)
        scores, order = found.logits[0].sigmoid().flatten().topk(100)
        boxes = torchvision.ops.box_convert(found.pred_boxes[0], "cxcywh", "xyxy")
        return 640 * boxes[order // 80], scores, order % 80


def rt_detr() -> Workload:
    module, images = RtDetr().eval(), photos(640)
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = None
            norm.train()
    module(images[0])
    return plain(module, [(images[0],)], ("images",), ("boxes", "scores", "labels"))


class Experts(nn.Module):
    """A mixture of 16 experts, two for each token, written with the usual loop over experts."""

    def __init__(self, width: int = 768, hidden: int = 2048, count: int = 16) -> None:
        super().__init__()
        self.router = nn.Linear(width, count, bias=False)
        self.gates, self.ups, self.downs = (
            nn.ModuleList(nn.Linear(*sizes, bias=False) for _ in range(count))
            for sizes in ((width, hidden), (width, hidden), (hidden, width))
        )

    def forward(self, tokens: Tensor) -> Tensor:
        shares, chosen = self.router(tokens).softmax(-1).topk(2)
        shares = shares / shares.sum(-1, keepdim=True)
        total = torch.zeros_like(tokens)
        for number, (gate, up, down) in enumerate(
            zip(self.gates, self.ups, self.downs, strict=True)
        ):
            rows, place = torch.where(chosen == number)
            x = tokens[rows]
            y = down(functional.silu(gate(x)) * up(x)) * shares[rows, place, None]
            total = total.scatter_add(0, rows[:, None].expand_as(y), y.to(total.dtype))
        return total


def experts() -> Workload:
    module = Experts()
    tokens = torch.randn(8192, 768)
    best = module.router(tokens).topk(3).values
    tokens = tokens[best[:, 1] - best[:, 2] > 0.02]  # no choice hangs on a rounding error
    data = [(tokens[:count].contiguous(),) for count in (4096, 4)]
    return plain(module, data, ("tokens",), ("mixed",), {"tokens": {0: "count"}})


class Matching(nn.Module):
    """Attention between two sets of points, whose sizes come from data; mutual best pairs."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.ModuleList(nn.Linear(256, 768) for _ in range(6))
        self.mix = nn.ModuleList(
            nn.Sequential(nn.Linear(256, 512), nn.LayerNorm(512), nn.GELU(), nn.Linear(512, 256))
            for _ in range(6)
        )

    def forward(self, heat: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        sets = [features[side][heat[side] > 0.5] for side in range(2)]
        for depth, (qkv, mix) in enumerate(zip(self.qkv, self.mix, strict=True)):
            heads = [qkv(x).view(-1, 3, 1, 4, 64).permute(1, 2, 3, 0, 4) for x in sets]
            for side in range(2):
                other = heads[(side + depth) % 2]  # its own set and the other in turn
                seen = functional.scaled_dot_product_attention(heads[side][0], other[1], other[2])
                sets[side] = sets[side] + mix(seen[0].transpose(0, 1).reshape(-1, 256))
        likeness = sets[0] @ sets[1].T / 256
        best, partner = likeness.max(1)
        mutual = likeness.argmax(0)[partner] == torch.arange(partner.shape[0], device=heat.device)
        mutual = mutual & (best > 0.8)
        return partner[mutual], best[mutual]


def matching() -> Workload:
    def pair(top: float) -> tuple[Tensor, Tensor]:
        order, heat, features = torch.randperm(4800), top * torch.rand(4800), torch.randn(4800, 256)
        features = 1.1 * functional.layer_norm(features, (256,))
        return torch.stack([heat, heat[order] - 0.01]), torch.stack([features, features[order]])

    return plain(Matching(), [pair(0.87), pair(0.54)], ("heat", "features"), ("partners", "scores"))
