"""Scoring a network on the validation queries, with its fixed blocks and without them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from widtune.config import Block, Config
from widtune.evaluation.metrics import accuracy, ranks, smooth_score
from widtune.models import Network
from widtune.recognition.embedder import Encoder, join
from widtune.recognition.gallery import Gallery, Quality
from widtune.recognition.nets import Nets
from widtune.recognition.voting import Voter
from widtune.training.cache import cached
from widtune.training.data import TrainingData
from widtune.training.encoders import fit_embedder
from widtune.training.nets import keras_nets


@dataclass(frozen=True)
class FittedBlock:
    encoder: Encoder
    train: np.ndarray
    """This block's vector of each training page."""
    queries: np.ndarray


def fit_blocks(
    blocks: Sequence[Block],
    network: Network | None,
    data: TrainingData,
    config: Config,
    *,
    nets: Nets | None = None,
    thorough: bool = False,
) -> list[FittedBlock]:
    if not blocks:
        return []
    entries, pages = zip(*data.fitted, strict=True)
    nets, writers = nets or keras_nets(network, blocks, data.preparation), [entry.writer for entry in entries]
    top_share = network.top_share if network else 1.0
    embedder, fitted = fit_embedder(blocks, nets, config, pages, writers, top_share=top_share, thorough=thorough)
    strange = np.array([entry.writer in data.strangers for entry, _ in data.train])
    strangers = embedder.block_vectors([page for entry, page in data.train if entry.writer in data.strangers])
    queries = embedder.block_vectors([page for _, page in data.queries])
    order = np.argsort(np.argsort(strange, kind="stable"))
    return [
        FittedBlock(encoder, np.concatenate([own, others])[order], asked)
        for encoder, own, others, asked in zip(embedder.encoders, fitted, strangers, queries, strict=True)
    ]


def _cached_blocks(
    blocks: Sequence[Block],
    network: Network | None,
    data: TrainingData,
    config: Config,
    cache: Path,
    *,
    wait: bool = True,
) -> list[FittedBlock]:
    def build(folder: Path) -> None:
        for number, fitted in enumerate(fit_blocks(blocks, network, data, config)):
            arrays: dict[str, Any] = {"train": fitted.train, "queries": fitted.queries, **fitted.encoder.arrays("")}
            np.savez(folder / f"{number}.npz", **arrays)

    key = (
        data.key,
        [block.model_dump(exclude={"weight"}) for block in blocks],
        network.digest() if network else None,
    )
    folder = cached(cache, key, build, wait=wait)
    stored = [dict(np.load(folder / f"{number}.npz")) for number in range(len(blocks))]
    return [
        FittedBlock(Encoder.from_arrays(block, arrays, ""), arrays["train"], arrays["queries"])
        for block, arrays in zip(blocks, stored, strict=True)
    ]


def begin_fixed_blocks(config: Config, data: TrainingData, cache: Path) -> list[Block]:
    """The blocks that no training changes. Processes share the work: each fits those that no other has begun."""
    fixed = [block for block in config.blocks if block.branch != "net"]
    for block in fixed:
        with suppress(Timeout):
            _cached_blocks([block], None, data, config, cache, wait=False)
    return fixed


def all_blocks(network: Network, data: TrainingData, cache: Path, *, keep: bool) -> list[FittedBlock]:
    """Fixed blocks are fitted once a search. With `keep`, so are those of these very weights."""
    config = network.config
    fixed = begin_fixed_blocks(config, data, cache)
    own = [block for block in config.blocks if block.branch == "net"]
    trained = _cached_blocks(own, network, data, config, cache) if keep else fit_blocks(own, network, data, config)
    return [fitted for block in fixed for fitted in _cached_blocks([block], None, data, config, cache)] + trained


def validate(network: Network, data: TrainingData, cache: Path, *, keep: bool = False) -> dict[str, Any]:
    if network.config.decision == "gallery":
        return score_blocks(all_blocks(network, data, cache, keep=keep), data)
    voter = Voter(keras_nets(network, (), data.preparation)["classifier"], network.config, data.preparation)
    # As in Nguyen et al., patches are drawn as many times to validate as they are reshuffled to train.
    draws = range(network.config.reshuffles)
    figures = _figures(np.array([[voter.scores(page, None, draw) for _, page in data.queries] for draw in draws]), data)
    return {**figures, "net_top1": figures["top1"]}


def score_blocks(fitted: Sequence[FittedBlock], data: TrainingData) -> dict[str, Any]:
    """Fixed filters score well with no training and would hide a broken trainer, so the net is scored alone too."""

    def figures(chosen: Sequence[FittedBlock]) -> dict[str, Any]:
        blocks = [part.encoder.block for part in chosen]
        entries, pages = zip(*data.train, strict=True)
        gallery = Gallery.of(entries, join(blocks, [part.train for part in chosen]), [Quality(p.ink) for p in pages])
        return _figures(gallery.similarity(join(blocks, [part.queries for part in chosen]))[None], data)

    net = [part for part in fitted if part.encoder.block.branch == "net"]
    return {**figures(fitted), "net_top1": figures(net)["top1"] if net else None}


def _figures(draws: np.ndarray, data: TrainingData) -> dict[str, Any]:
    """`draws` holds a table of scores, queries by writers, for each draw of patches."""
    entries = [entry for entry, _ in data.queries]
    writers = [entry.writer for entry in entries]
    truth = np.searchsorted(data.writers, writers)
    places = np.stack([ranks(scores, truth) for scores in draws])
    figures = accuracy(places, writers, [entry.same_sheet for entry in entries])
    return {**figures, "smooth": float(np.mean([smooth_score(scores, truth) for scores in draws]))}
