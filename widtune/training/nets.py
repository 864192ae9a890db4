"""A trained network as the nets that recognition is given: Keras functions in a trial, and ONNX graphs for use."""

import importlib
import io
import logging
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from widtune.config import Block
from widtune.data_prep.errors import WidtuneError
from widtune.models import KerasNet, Network, build_gradients, choose_precision, set_precision
from widtune.models.devices import FewShapes, compiles_each_shape
from widtune.pretrained import base_model
from widtune.recognition.features import layers_of
from widtune.recognition.finder import TextFinder
from widtune.recognition.metadata import OWN_CODE, Metadata
from widtune.recognition.nets import Forward, Nets, OnnxNet, Role, roles_of
from widtune.recognition.pages import Preparation

_IMPORTING = threading.Lock()


def keras_nets(network: Network | None, blocks: Sequence[Block], preparation: Preparation) -> Nets:
    """For the present weights. Fixed blocks need no network."""
    fixed: dict[Role, Callable[[], Forward]] = {"base": lambda: base_model().nets["net"], "gradients": _gradients}
    return {
        role: fixed[role]() if role in fixed else _forward(_model(role, network, blocks, preparation))
        for role in roles_of(blocks)
    }


def exported_nets(network: Network | None, blocks: Sequence[Block], preparation: Preparation) -> Nets:
    """In float32. A user's own extractor that ONNX cannot express, or computes differently, stays in Keras."""
    if network:
        set_precision(network.extractor, "float32")
    try:
        return {
            role: base_model().nets["net"] if role == "base" else _export(_model(role, network, blocks, preparation))
            for role in roles_of(blocks)
        }
    except Exception:
        if not (network and network.config.own_module):
            raise
    finally:
        if network:
            set_precision(network.extractor, choose_precision(network.config))
    return keras_nets(network, blocks, preparation)


def exported_finder(segmenter: Any, pictures: Iterable[np.ndarray]) -> TextFinder:
    return TextFinder(quantized(_export(segmenter), pictures))


def quantized(net: OnnxNet, pictures: Iterable[np.ndarray]) -> OnnxNet:
    """With 8-bit convolutions, ranged on these batches. The first stays in floats, which is faster for it."""
    import onnx
    from onnxruntime import quantization

    model = onnx.load_from_string(net.graph)
    first = next(place for place, node in enumerate(model.graph.node) if node.op_type == "Conv")
    batches = ({model.graph.input[0].name: batch} for batch in pictures)
    logging.disable(logging.WARNING)  # It gives advice through the root logger.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            quantization.quantize_static(
                model,
                file := Path(scratch, "net.onnx"),
                SimpleNamespace(get_next=lambda: next(batches, None)),
                per_channel=True,
                reduce_range=True,  # Or sums would overflow on a CPU without VNNI.
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_exclude=[node.name for node in model.graph.node[: first + 1]],
            )
            return OnnxNet(file.read_bytes())
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def stored_network(folder: Path, stored: Metadata) -> Iterator[Network]:
    """From a model's Keras files. This runs the code of a user's own extractor, which is importable meanwhile."""
    module = stored.config.own_module
    with _own_code(folder / OWN_CODE, module) if module else nullcontext():
        try:
            network = Network.load(folder, stored.config, stored.preparation.levels)
        except (OSError, ValueError, KeyError) as error:
            raise WidtuneError(f"The model in {folder} is damaged: {error}") from error
        yield network


@cache
def _gradients() -> Forward:
    return _forward(build_gradients())


def _forward(model: Any) -> Forward:
    return FewShapes(model) if None in model.input_shape[1:] and compiles_each_shape() else KerasNet(model)


def _model(role: Role, network: Network | None, blocks: Sequence[Block], preparation: Preparation) -> Any:
    if role == "gradients":
        return build_gradients()
    assert network
    if role == "net":
        return network.local_features(layers_of(blocks))
    return network.classifier(preparation.patch_shape(network.config))


def _export(model: Any) -> OnnxNet:
    """Checked against Keras on an input of another size than it was traced with."""
    shapes = ([1, *(side or free for side in model.input_shape[1:])] for free in (128, 160))
    traced, tried = (np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8) for shape in shapes)
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    with (
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(io.StringIO()),
    ):
        model(traced)
        model.export(file := str(Path(scratch, "net.onnx")), format="onnx", verbose=False)
        net = OnnxNet(Path(file).read_bytes())
    for ours, theirs in zip(net(tried), KerasNet(model)(tried), strict=True):
        if not np.linalg.norm(ours - theirs) <= 0.01 * np.linalg.norm(theirs):
            raise WidtuneError("The net gives other numbers in ONNX than in Keras.")
    return net


@contextmanager
def _own_code(folder: Path, module: str) -> Iterator[None]:
    """A model's own copy of its extractor's package, whatever else of that name this process has imported."""

    def unload() -> dict[str, Any]:
        top = module.partition(".")[0]
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == top}

    with _IMPORTING:
        others = unload()
        sys.path.insert(0, str(folder))
        try:
            importlib.import_module(module)  # It may define layers, which Keras must know before it loads them.
            yield
        finally:
            sys.path.remove(str(folder))
            unload()
            sys.modules.update(others)
