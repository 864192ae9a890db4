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
from widtune.recognition.describer import Encoder, join
from widtune.recognition.fitting import fit_describer
from widtune.recognition.gallery import Gallery
from widtune.recognition.voting import Voter
from widtune.training.cache import cached
from widtune.training.material import Material


@dataclass(frozen=True)
class FittedBlock:
    encoder: Encoder
    train: np.ndarray
    """This block's vector of each training page."""
    queries: np.ndarray


def fit_blocks(
    blocks: Sequence[Block], network: Network | None, material: Material, *, thorough: bool = False
) -> list[FittedBlock]:
    if not blocks:
        return []
    entries, pages = zip(*material.fitted, strict=True)
    describer, fitted = fit_describer(blocks, network, pages, entries, thorough=thorough)
    strange = np.array([entry.writer in material.strangers for entry, _ in material.train])
    strangers = describer.block_vectors([page for entry, page in material.train if entry.writer in material.strangers])
    queries = describer.block_vectors([page for _, page in material.queries])
    order = np.argsort(np.argsort(strange, kind="stable"))
    return [
        FittedBlock(encoder, np.concatenate([own, others])[order], asked)
        for encoder, own, others, asked in zip(describer.encoders, fitted, strangers, queries, strict=True)
    ]


def _cached_blocks(
    blocks: Sequence[Block], network: Network | None, material: Material, cache: Path, *, wait: bool = True
) -> list[FittedBlock]:
    def build(folder: Path) -> None:
        for number, fitted in enumerate(fit_blocks(blocks, network, material)):
            arrays: dict[str, Any] = {"train": fitted.train, "queries": fitted.queries, **fitted.encoder.arrays("")}
            np.savez(folder / f"{number}.npz", **arrays)

    key = (
        material.key,
        [block.model_dump(exclude={"weight"}) for block in blocks],
        network.digest() if network else None,
    )
    folder = cached(cache, key, build, wait=wait)
    stored = [dict(np.load(folder / f"{number}.npz")) for number in range(len(blocks))]
    return [
        FittedBlock(Encoder.from_arrays(block, arrays, ""), arrays["train"], arrays["queries"])
        for block, arrays in zip(blocks, stored, strict=True)
    ]


def begin_fixed_blocks(config: Config, material: Material, cache: Path) -> list[Block]:
    """The blocks that no training changes. Processes share the work: each fits those that no other has begun."""
    fixed = [block for block in config.blocks if block.branch != "net"]
    for block in fixed:
        with suppress(Timeout):
            _cached_blocks([block], None, material, cache, wait=False)
    return fixed


def all_blocks(network: Network, material: Material, cache: Path, *, keep: bool) -> list[FittedBlock]:
    """Fixed blocks are fitted once a search. With `keep`, so are those of these very weights."""
    fixed = begin_fixed_blocks(network.config, material, cache)
    own = [block for block in network.config.blocks if block.branch == "net"]
    trained = _cached_blocks(own, network, material, cache) if keep else fit_blocks(own, network, material)
    return [fitted for block in fixed for fitted in _cached_blocks([block], None, material, cache)] + trained


def validate(network: Network, material: Material, cache: Path, *, keep: bool = False) -> dict[str, Any]:
    if network.config.decision == "gallery":
        return score_blocks(all_blocks(network, material, cache, keep=keep), material)
    voter = Voter(network, material.preparation, material.writers)
    # As in Nguyen et al., patches are drawn as many times to validate as they are reshuffled to train.
    draws = range(network.config.reshuffles)
    figures = _figures(
        np.array([[voter.scores(page, None, draw) for _, page in material.queries] for draw in draws]), material
    )
    return {**figures, "net_top1": figures["top1"]}


def score_blocks(fitted: Sequence[FittedBlock], material: Material) -> dict[str, Any]:
    """Fixed filters score well with no training and would hide a broken trainer, so the net is scored alone too."""

    def figures(chosen: Sequence[FittedBlock]) -> dict[str, Any]:
        blocks = [part.encoder.block for part in chosen]
        gallery = Gallery([entry for entry, _ in material.train], join(blocks, [part.train for part in chosen]))
        return _figures(gallery.scores(join(blocks, [part.queries for part in chosen]))[None], material)

    net = [part for part in fitted if part.encoder.block.branch == "net"]
    return {**figures(fitted), "net_top1": figures(net)["top1"] if net else None}


def _figures(draws: np.ndarray, material: Material) -> dict[str, Any]:
    """`draws` holds a table of scores, queries by writers, for each draw of patches."""
    entries = [entry for entry, _ in material.queries]
    writers = [entry.writer for entry in entries]
    truth = np.searchsorted(material.writers, writers)
    places = np.stack([ranks(scores, truth) for scores in draws])
    figures = accuracy(places, writers, [entry.same_sheet for entry in entries])
    return {**figures, "smooth": float(np.mean([smooth_score(scores, truth) for scores in draws]))}
