"""distilgpt2 with its published weights, as one pass over a prompt."""

from __future__ import annotations

from pathlib import Path

from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from models.catalogue import MODELS
from models.exporting import export


class Logits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.model(
            input_ids, attention_mask=attention_mask, use_cache=False
        ).logits
        return logits


def build(path: Path) -> None:
    export(Logits().eval(), MODELS["distilgpt2"].feeds(), path, ["logits"], {1: "tokens"})
