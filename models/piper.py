"""The Piper voice en_US-ljspeech-medium, which is published as ONNX."""

from __future__ import annotations

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def build(path: Path) -> None:
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", VOICE), path)
