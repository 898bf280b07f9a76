"""Exports a Hugging Face model to ONNX. Needs torch, onnx, timm and transformers."""

import argparse
from pathlib import Path

import torch


class DetrOutputs(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, repository: str) -> None:
        import transformers

        super().__init__()
        self.model = transformers.DetrForObjectDetection.from_pretrained(repository)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.model(pixel_values=images)
        return found.logits, found.pred_boxes


def load(repository: str) -> torch.nn.Module:
    if not repository.startswith("timm/"):
        return DetrOutputs(repository)
    import timm

    return timm.create_model(f"hf_hub:{repository}", pretrained=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository")
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    torch.onnx.export(
        load(options.repository).eval(),
        (torch.zeros(2, 3, 96, 128),),
        options.file,
        input_names=["images"],
        dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
