"""The models of mindcv, mindyolo and mindocr, with random weights."""

import dataclasses
import functools
import importlib
import importlib.util
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import mindspore as ms
import numpy as np

# The words that mark a family's smaller members, smallest first.
_SMALL = (
    r"atto|xx_?s|nano|200mf|\dn$|-[nt]$|tiny|_ti|mobilenetv3|vgg7|small|_s|_0|[ab]0|t224|_b_|s$"
)
# With weights of the usual size, these overflow float16, or grow until rounding decides the result.
_HALVED = r"hrnet|visformer|repmlp_[dl]256|efficientnet_v2_x?l|resnest2\d\d"


@dataclasses.dataclass(frozen=True)
class Entry:
    """`sizes` are the heights and widths to try. The first at which the net runs is used."""

    zoo: str
    family: str
    name: str
    build: Callable[[], Any]
    sizes: tuple[tuple[int, int], ...]


def _models_of(package: str) -> Any:
    """Import a zoo's nets alone: its data loaders and metrics need dozens of other packages."""
    for name in (package, f"{package}.utils"):
        if name not in sys.modules:
            sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
    return importlib.import_module(f"{package}.models")


def _squares(*sides: int) -> tuple[tuple[int, int], ...]:
    return tuple((side, side) for side in sides)


def _mindcv() -> Iterator[Entry]:
    models = _models_of("mindcv")
    models.rexnet.ReXNetV1._initialize_weights = lambda _: None  # It fails on MindSpore 2.10.
    registry = models.registry
    sizes = _squares(64, 224, 256, 160, 192, 240, 299, 331, 384, 448)
    for family in registry.list_modules():
        for name in registry.list_models(module=family):
            build = functools.partial(registry.model_entrypoint(name), pretrained=False)
            yield Entry("mindcv", family, name, build, sizes)


def _mindyolo(configs: Path) -> Iterator[Entry]:
    """The wheel holds the layers, but the files that join them into nets are in the repository."""
    models = _models_of("mindyolo")
    settings = importlib.import_module("mindyolo.utils.config")

    def build(path: Path) -> Any:
        network = settings.Config(settings.load_config(str(path))[0]).network
        return models.create_model(network.model_name, network, num_classes=80)

    for path in sorted(configs.rglob("yolo*.yaml")):
        family = path.relative_to(configs).parts[0]
        if hasattr(models, family) and not path.stem.endswith("base"):
            sizes = _squares(64, 128, 608)
            yield Entry("mindyolo", family, path.stem, functools.partial(build, path), sizes)


def _mindocr() -> Iterator[Entry]:
    # ABINet's layers import a private package that MindSpore no longer has.
    sys.modules["mindocr.models.utils.abinet_layers"] = mock.MagicMock()
    models = _models_of("mindocr")
    build_backbone = models.base_model.build_backbone

    def without_download(name: str, **options: Any) -> Any:
        return build_backbone(name, **options | dict.fromkeys({"pretrained"} & set(options), False))

    def build(name: str) -> Any:
        with mock.patch.object(models.base_model, "build_backbone", without_download):
            net = models.model_entrypoint(name)(pretrained=False)
        # These decoders are unrolled, TableMaster's 500 times.
        if name.startswith(("master", "rare", "table_master")):
            net.head.batch_max_length = net.head.max_text_length = 3
        return net

    sizes = ((64, 64), (32, 100), (32, 128), (64, 256), (32, 320), (48, 320), (48, 160))
    for family in models.list_modules():
        # The last two take more than an image, and LayoutXLM needs a download.
        if family not in ("rec_abinet", "rec_robustscanner", "kie_layoutxlm"):
            for name in models.list_models(module=family):
                yield Entry("mindocr", family, name, functools.partial(build, name), sizes)


def _smallness(entry: Entry) -> tuple[int, list[int], str]:
    words = _SMALL.split("|")
    rank = next((k for k, word in enumerate(words) if re.search(word, entry.name)), len(words))
    return rank, [int(digits) for digits in re.findall(r"\d+", entry.name)], entry.name


def entries(zoos: list[str], yolo_configs: Path | None) -> list[Entry]:
    """List one small model of each family, then a second of each, and so on."""
    listers = {"mindcv": _mindcv, "mindocr": _mindocr}
    listers["mindyolo"] = lambda: _mindyolo(yolo_configs) if yolo_configs else iter(())
    families: dict[tuple[str, str], list[Entry]] = {}
    for zoo in zoos:
        for entry in listers[zoo]():
            families.setdefault((zoo, entry.family), []).append(entry)
    rounds = itertools.zip_longest(*(sorted(group, key=_smallness) for group in families.values()))
    return [entry for members in rounds for entry in members if entry]


def with_random_weights(entry: Entry) -> Any:
    """A zoo starts some scales at zero, which would hide whole branches from the comparison."""
    net, random = entry.build().set_train(False), np.random.default_rng(0)
    gain = 2 if re.match(_HALVED, entry.name) else 4
    for name, weight in net.parameters_and_names():
        if weight.dtype != ms.float32 or not (weight.requires_grad or "moving_" in name):
            continue
        values = random.random(weight.shape, np.float32) - 0.5
        if re.search("gamma|variance", name):
            values = 1 + values / 2
        elif weight.ndim > 1:
            values = values * gain / math.sqrt(math.prod(weight.shape[1:]))
        else:
            values = values / 10
        weight.set_data(ms.Tensor(np.asarray(values, np.float32)))
    return net
