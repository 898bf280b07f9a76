"""Models that go step by step."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import torch
from torch import Tensor, nn
from torch.nn import functional

from .workload import Workload, plain


class TextLines(nn.Module):
    """Two bidirectional LSTM layers and greedy CTC decoding, as in text and speech recognisers."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(256, 256, 2, bidirectional=True)
        self.classify = nn.Linear(512, 96)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.classify(self.lstm(frames)[0][:, 0])
        best = logits.argmax(1)
        return logits, best[(best != 0) & (best != functional.pad(best, (1, 0))[:-1])]


def text_lines() -> Workload:
    data = [(4 * torch.randn(steps, 1, 256),) for steps in (200, 31)]
    return plain(TextLines(), data, ("frames",), ("logits", "text"), {"frames": {0: "steps"}})


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(768), nn.LayerNorm(768)
        self.qkv, self.out = nn.Linear(768, 2304), nn.Linear(768, 768)
        self.up, self.down = nn.Linear(768, 3072), nn.Linear(3072, 768)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        qkv = self.qkv(self.first(x)).view(3, 12, 1, 64)
        keys, values = torch.cat([keys, qkv[1]], 1), torch.cat([values, qkv[2]], 1)
        seen = (qkv[0] @ keys.transpose(1, 2) / 8).softmax(-1) @ values
        x = x + self.out(seen.view(1, 768))
        return x + self.down(functional.gelu(self.up(self.second(x)))), keys, values


class GreedyDecode(nn.Module):
    """Generates until a stop token or a limit, in one Loop whose caches grow."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(32000, 768), nn.Embedding(512, 768)
        self.a, self.b, self.c, self.d = (DecoderLayer() for _ in range(4))
        self.head = nn.Linear(768, 32000, bias=False)

    def forward(self, token: Tensor, limit: Tensor) -> Tensor:
        ka = va = kb = vb = kc = vc = kd = vd = torch.zeros(12, 0, 64, device=token.device)
        text, step = token[:0], torch.zeros_like(token)
        while bool((step < limit) & (token != 0)):
            x = self.words(token) + self.places(step)
            x, ka, va = self.a(x, ka, va)
            x, kb, vb = self.b(x, kb, vb)
            x, kc, vc = self.c(x, kc, vc)
            x, kd, vd = self.d(x, kd, vd)
            token = self.head(x).argmax(1)
            text, step = torch.cat([text, token]), step + 1
        return text


def greedy_decode() -> Workload:
    data = [(torch.tensor([token]), torch.tensor([limit])) for token, limit in ((17, 64), (0, 64))]
    return plain(GreedyDecode(), data, ("token", "limit"), ("text",), scripted=True)
