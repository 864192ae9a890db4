"""From a trained network to a model: its ONNX nets, gallery and calibrator, and its one look at the test split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from widtune.config import BASE_BLOCK, Config
from widtune.data_prep.grids import evenly
from widtune.data_prep.records import Split, decode_page
from widtune.evaluation.corpus import Corpus, Sample
from widtune.evaluation.protocols import Outcome, ask, closed_set, net_alone, open_set, redrawn
from widtune.models import Network
from widtune.pretrained import base_model
from widtune.recognition.embedder import Embedder, join
from widtune.recognition.finder import TextFinder
from widtune.recognition.gallery import Entry, Gallery, Quality
from widtune.recognition.identifier import Identifier
from widtune.recognition.metadata import Card
from widtune.recognition.nets import OnnxNet
from widtune.recognition.reading import as_read
from widtune.training.calibration import fit_calibrator
from widtune.training.data import TrainingData
from widtune.training.nets import exported_nets, keras_nets, quantized
from widtune.training.probes import read_probes
from widtune.training.sources import ODD_SOURCES
from widtune.training.trial import Trial, UntrainedTrial
from widtune.training.validation import all_blocks, fit_blocks, score_blocks

COHORT = 300
RANGE_PAGES = 32
PROBED_WRITERS = 200
SCALE_WRITERS = 4
"""With no writer to spare, so many trained ones show what is usual in the collection."""


@dataclass(frozen=True)
class ModelBuilder:
    config: Config
    network: Network | None
    data: TrainingData
    corpus: Corpus
    cache: Path
    thorough: bool
    """Otherwise the blocks are those that the trial was last scored with, which are ready."""

    @classmethod
    def of(cls, trial: Trial | UntrainedTrial, corpus: Corpus, *, hurried: bool = False) -> Self:
        """Not where the user is waiting, or where base's own block already knows other pens and sizes."""
        thorough = trial.reports[-1]["complete"] and not hurried and all(block.refit for block in trial.config.blocks)
        return cls(trial.config, trial.kept_network(), trial.data, corpus, trial.cache, thorough)

    def samples(self, *splits: Split) -> Iterator[Sample]:
        writers = set(self.data.writers)
        return (sample for sample in self.corpus.samples(*splits) if sample.entry.writer in writers)

    def assemble(self, *, export: bool = True) -> Identifier:
        """The model as it is tested. Its gallery holds the training sheets, with the lines they lent to validation."""
        data, corpus, config = self.data, self.corpus, self.config
        digests = sorted({record.digest for _, _, record in corpus.records})
        card = Card(corpus.names, corpus.content_hash, corpus.synthetic, digests)
        blocks = config.blocks if config.decision == "gallery" else ()
        if blocks == (BASE_BLOCK,):
            return self._base_knowing(card)
        if blocks and not self.thorough:
            fitted = all_blocks(config, self.network, data, self.cache, keep=True)
        nets = (exported_nets if export else keras_nets)(self.network, blocks, data.preparation)
        if config.quantize and isinstance(net := nets.get("net"), OnnxNet):
            pages = (data.train[at][1].pixels[:256, :256] for at in evenly(len(data.train), RANGE_PAGES))
            nets = {**nets, "net": quantized(net, (np.pad(page, (0, 256))[None, :256, :256, None] for page in pages))}
        model = Identifier(config, data.preparation, card, nets, finder=self._finder)
        if not blocks:
            return replace(model, classes=data.writers)
        if self.thorough:
            fitted = fit_blocks(blocks, self.network, data, config, nets=nets, thorough=True)
        embedder = Embedder([part.encoder for part in fitted], nets, config)
        entries = [self._with_role(entry) for entry, _ in data.train]
        vectors = join(embedder.blocks, [part.train for part in fitted])
        cohort = one_page_each(Gallery.of(entries, vectors, [Quality(page.ink) for _, page in data.train]))
        model = replace(model, embedder=embedder, gallery=Gallery.empty(embedder.length), cohort=cohort)
        model = model.enrolled((self._with_role(sample.entry), sample.images()) for sample in self.samples("train"))
        lent = (sample for sample in self.samples("validation") if sample.entry.same_sheet)
        return self._calibrated(model).enrolled((sample.entry, sample.images()) for sample in lent)

    def table_rows(self, counts: Sequence[int], repeats: int) -> list[dict[str, Any]]:
        """A cell of a paper's table: the test accuracy for each count of test patches."""
        identifier = self.assemble(export=False)
        if identifier.gallery:
            return [closed_set(ask(identifier, self.samples("test")))]
        figures = redrawn(identifier, self.samples("test"), counts, repeats)
        return [{**of_count, "query_patches": count} for count, of_count in zip(counts, figures, strict=True)]

    def untrained_top1(self) -> float | None:
        """The validation score of the net's blocks with the random weights that it started from."""
        config = self.config
        blocks = [block for block in config.blocks if block.branch == "net"]
        if config.decision != "gallery" or config.weights == "base" or not self.network:
            return None
        network = Network.build(config, 2, self.network.levels)
        return score_blocks(fit_blocks(blocks, network, self.data, config), self.data)["top1"]

    def finish(self, enrolled: Sequence[tuple[Entry, bytes]]) -> tuple[Identifier, list[Outcome]]:
        """Test the model. Then every page joins its gallery, but for those that must stay test pages."""
        model = self.assemble()
        outcomes = ask(model, self.samples("test"))
        scores = {
            "test": closed_set(outcomes),
            "test_net_alone": net_alone(model, outcomes),
            "open_set": open_set(outcomes),
        }
        model = replace(model, card=replace(model.card, scores=scores))
        if model.gallery is None:
            return model, outcomes
        sheets = {record.sheet_digest for _, _, record in self.corpus.records}
        model = model.enrolled((s.entry, s.images()) for s in self.samples("test") if not s.reserved)
        model = model.enrolled((s.entry, s.images()) for s in self.samples("validation") if not s.entry.same_sheet)
        return model.enrolled(
            (entry, [as_read(model, entry, decode_page(png))]) for entry, png in enrolled if entry.sheet not in sheets
        ), outcomes

    def _with_role(self, entry: Entry) -> Entry:
        return replace(entry, role="held out") if entry.writer in self.data.strangers else entry

    @property
    def _finder(self) -> TextFinder | None:
        return base_model().finder if self.corpus.found and not self.corpus.characters else None

    def _base_knowing(self, card: Card) -> Identifier:
        """Nothing was fitted, so base keeps its own cohort and calibrator."""
        base, config = base_model(), self.config
        model = replace(base, config=config, preparation=self.data.preparation, card=card, finder=self._finder)
        pages = (
            sample
            for sample in self.samples("train", "validation")
            if sample.split == "train" or sample.entry.same_sheet
        )
        return model.enrolled((replace(sample.entry, role="held out"), sample.images()) for sample in pages)

    def _calibrated(self, model: Identifier) -> Identifier:
        odd = ODD_SOURCES if model.config.calibration == "anew" else ()
        probed = sorted(self.data.strangers) or self.data.writers[:SCALE_WRITERS]
        chosen = {probed[place] for place in evenly(len(probed), PROBED_WRITERS)}
        probes = read_probes(model, [s for s in self.samples("train", "validation") if s.entry.writer in chosen], odd)
        trained, prior = one_page_each(model.parts()[1]), None if odd else base_model().calibrator
        return replace(model, calibrator=fit_calibrator(probes, trained, prior))


def one_page_each(gallery: Gallery) -> Gallery:
    """The longest page of each writer whom the model was fitted on, for up to `COHORT` of them."""
    trained = gallery.only(lambda entry: entry.role == "trained")
    rows = [max(own, key=lambda row: trained.quality[row, 0]) for own in trained.members.values()]
    return trained.take([rows[place] for place in evenly(len(rows), COHORT)])
