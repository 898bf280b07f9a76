"""Models built on large sorts and scatters."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import torch
from torch import Tensor, nn

from .workload import Workload, plain


class Pillars(nn.Module):
    """A lidar detector's front: points into pillars by Unique, pooled by scatters."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Linear(7, 64)
        self.convolve = nn.Conv2d(64, 8, 3, 2, 1)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        points = points[(points[:, :2].abs() < 64).all(1)]
        grid = ((points[:, :2] + 64) * 4).long().clamp(max=511)
        cells, pillar, counts = torch.unique(
            grid[:, 0] * 512 + grid[:, 1], return_inverse=True, return_counts=True
        )
        sums = points.new_zeros(cells.shape[0], 3)
        sums = sums.scatter_add(0, pillar[:, None].expand(-1, 3), points[:, :3])
        offsets = points[:, :3] - (sums / counts[:, None])[pillar]
        features = self.encode(torch.cat([points / 64, offsets], 1)).relu()
        pooled = features.new_zeros(cells.shape[0], 64)
        pooled = pooled.scatter_reduce(0, pillar[:, None].expand(-1, 64), features, "amax")
        canvas = pooled.new_zeros(512 * 512, 64)
        canvas[cells] = pooled
        return self.convolve(canvas.view(1, 512, 512, 64).permute(0, 3, 1, 2)), cells


def pillars() -> Workload:
    def sweep(count: int) -> tuple[Tensor]:
        angle, reach = 6.283 * torch.rand(count), 2 + 80 * torch.rand(count) ** 3
        return (torch.stack([reach * angle.cos(), reach * angle.sin(), *torch.rand(2, count)], 1),)

    data = [sweep(250_000), sweep(30_000)]
    axes = {"points": {0: "count"}}
    return plain(Pillars(), data, ("points",), ("heat", "cells"), axes, traced_on=1)


class GraphNet(nn.Module):
    """Two rounds of message passing over the edges whose weight passes a threshold."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(2))

    def forward(self, nodes: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        keep = weights > 0.25
        source, target, weights = edges[0][keep], edges[1][keep], weights[keep]
        for layer in self.layers:
            messages = nodes[source] * weights[:, None]
            summed = torch.zeros_like(nodes).scatter_add(
                0, target[:, None].expand_as(messages), messages
            )
            nodes = layer(nodes + summed / 8).relu()
        return nodes


def graphs(*sizes: tuple[int, int]) -> Workload:
    def graph(nodes: int, edges: int) -> tuple[Tensor, ...]:
        ends = (
            (nodes * torch.rand(2, edges) ** 2).long().clamp(max=nodes - 1)
        )  # some nodes are hubs
        return torch.randn(nodes, 64), ends, torch.rand(edges)

    axes = {"nodes": {0: "n"}, "edges": {1: "m"}, "weights": {0: "m"}}
    data = [graph(*size) for size in sizes]
    smallest = sizes.index(min(sizes))
    return plain(GraphNet(), data, tuple(axes), ("states",), axes, traced_on=smallest)


def graph_net() -> Workload:
    return graphs((170_000, 1_200_000), (2_700, 10_000))


def graph_net_growth() -> Workload:
    return graphs((170_000, 1_200_000), (1_700_000, 12_000_000))


class Sort(nn.Module):
    def forward(self, keys: Tensor) -> tuple[Tensor, ...]:
        values, order = keys.sort(descending=True)
        return values, order, (order % 2).cumsum(0)


def sorts(*counts: int) -> Workload:
    """A full sort and a running sum."""
    data = [(torch.randperm(count).float(),) for count in counts]
    outputs = ("values", "order", "sums")
    smallest = counts.index(min(counts))
    return plain(Sort(), data, ("keys",), outputs, {"keys": {0: "n"}}, traced_on=smallest)


def sort() -> Workload:
    return sorts(4_000_000, 128_000)


def sort_growth() -> Workload:
    return sorts(4_000_000, 40_000_000)


class RunningSum(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.cumsum(0)


class Positive(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (x > 0).nonzero()


def on_signs(module: nn.Module) -> Workload:
    """Sums of signs are exact in any order."""
    signs = 2.0 * torch.randint(2, (64_000_000,), dtype=torch.int8) - 1
    return plain(module, [(signs,)], ("x",), ("y",), {"x": {0: "n"}})


def cumsum() -> Workload:
    return on_signs(RunningSum())


def nonzero() -> Workload:
    return on_signs(Positive())
