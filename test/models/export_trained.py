# mypy: allow-subclassing-any
"""Exports a Hugging Face model to ONNX. Needs torch, onnx, timm and transformers."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
import transformers
from torch import Tensor, nn


class Outputs(nn.Module):
    """Takes a transformers model's inputs by position, and gives its outputs as a tuple."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        found = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(found[name] for name in self.outputs)


@dataclass
class Export:
    module: nn.Module
    examples: dict[str, Tensor]
    free_axes: dict[int, str]  # of every input


ANY_IMAGE = {0: "batch", 2: "height", 3: "width"}


def timm_classifier(repository: str) -> Export:
    model = timm.create_model(f"hf_hub:{repository}", pretrained=True)
    return Export(model, {"images": torch.zeros(2, 3, 96, 128)}, ANY_IMAGE)


def detr(repository: str) -> Export:
    model = transformers.DetrForObjectDetection.from_pretrained(repository)
    module = Outputs(model, ["pixel_values"], ["logits", "pred_boxes"])
    return Export(module, {"images": torch.zeros(2, 3, 96, 128)}, ANY_IMAGE)


def vit(repository: str) -> Export:
    model = transformers.ViTForImageClassification.from_pretrained(repository)
    images = torch.zeros(2, 3, model.config.image_size, model.config.image_size)
    return Export(Outputs(model, ["pixel_values"], ["logits"]), {"images": images}, {0: "batch"})


def bert(repository: str) -> Export:
    # With no padding in the example, the export would drop the mask.
    mask = torch.ones(2, 7, dtype=torch.int64).tril(5)
    examples = {"input_ids": 1000 * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
    model = transformers.BertModel.from_pretrained(repository)
    module = Outputs(model, list(examples), ["last_hidden_state"])
    return Export(module, examples, {0: "batch", 1: "length"})


MODEL_TYPES: dict[str, Callable[[str], Export]] = {"detr": detr, "vit": vit, "bert": bert}


def load(repository: str) -> Export:
    if repository.startswith("timm/"):
        return timm_classifier(repository)
    return MODEL_TYPES[transformers.AutoConfig.from_pretrained(repository).model_type](repository)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    export = load(options.repository)
    torch.onnx.export(
        export.module.eval(),
        tuple(export.examples.values()),
        options.file,
        input_names=list(export.examples),
        dynamic_axes=dict.fromkeys(export.examples, export.free_axes),
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
