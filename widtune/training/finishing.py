"""From a trained network to a model: its gallery, its calibration, and its one look at the test split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from widtune.data_prep.records import Split, decode_page
from widtune.evaluation.corpus import Corpus, Sample, evenly
from widtune.evaluation.protocols import Outcome, ask, closed_set, net_alone, open_set, redrawn
from widtune.models import Network
from widtune.recognition.describer import Describer, join
from widtune.recognition.description import Card
from widtune.recognition.enrolment import describe_all
from widtune.recognition.gallery import Entry, Gallery
from widtune.recognition.identifier import Identifier
from widtune.recognition.pages import Page
from widtune.training.material import Material
from widtune.training.trial import Trial
from widtune.training.validation import all_blocks, fit_blocks, score_blocks

SHORT_PROBES = 800
WORD_PROBES = 300


@dataclass(frozen=True)
class Finisher:
    network: Network
    material: Material
    corpus: Corpus
    cache: Path
    thorough: bool
    """Otherwise the blocks are those that the trial was last scored with, which are ready."""

    @classmethod
    def of(cls, trial: Trial, corpus: Corpus) -> Finisher:
        """If time ran out before the trial's end, the user is waiting."""
        return cls(trial.kept_network(), trial.material, corpus, trial.cache, thorough=trial.reports[-1]["complete"])

    def samples(self, split: Split) -> Iterator[Sample]:
        writers = set(self.material.writers)
        return (sample for sample in self.corpus.samples(split) if sample.entry.writer in writers)

    def assemble(self) -> Identifier:
        """The model as it is tested. Its gallery holds the training sheets, with the lines they lent to validation."""
        material, corpus = self.material, self.corpus
        digests = sorted({record.digest for _, _, record in corpus.records})
        bare = Identifier(
            self.network, material.preparation, Card(corpus.names, corpus.content_hash, corpus.synthetic, digests)
        )
        if self.network.config.decision != "gallery":
            return replace(bare, classes=material.writers)
        if self.thorough:
            fitted = fit_blocks(self.network.config.blocks, self.network, material, thorough=True)
        else:
            fitted = all_blocks(self.network, material, self.cache, keep=True)
        blocks = [part.encoder.block for part in fitted]
        describer = Describer([part.encoder for part in fitted], self.network)
        entries = [
            replace(entry, role="held out") if entry.writer in material.strangers else entry
            for entry, _ in material.train
        ]
        gallery = Gallery.of(entries, join(blocks, [part.train for part in fitted]))
        held_out = (
            (sample.entry if sample.entry.same_sheet else replace(sample.entry, role="probe"), sample.images())
            for sample in self.samples("validation")
        )
        gallery += describe_all(describer, material.preparation, held_out)

        # Short pieces of the validation pages show how the scores behave with little ink.
        short = evenly(len(material.queries), SHORT_PROBES)
        probes = [replace(material.queries[place][0], role="probe") for place in short]
        gallery += Gallery.of(probes, join(blocks, [part.queries[short] for part in fitted]))
        thirds = [
            (entry, _third(page))
            for entry, page in (material.queries[place] for place in evenly(len(material.queries), WORD_PROBES))
        ]
        thirds = [(replace(entry, role="probe").measured(page), page) for entry, page in thirds if page.ink > 1]
        gallery += Gallery.of([entry for entry, _ in thirds], describer.describe_many([page for _, page in thirds]))
        return replace(bare, describer=describer).with_gallery(gallery)

    def table_rows(self, counts: Sequence[int], repeats: int) -> list[dict[str, Any]]:
        """A cell of a paper's table: the test accuracy for each count of test patches."""
        identifier = self.assemble()
        if identifier.gallery:
            return [closed_set(ask(identifier, self.samples("test")))]
        figures = redrawn(identifier, self.samples("test"), counts, repeats)
        return [{**of_count, "query_patches": count} for count, of_count in zip(counts, figures, strict=True)]

    def untrained_top1(self) -> float | None:
        """The validation score of the net's blocks with the weights that it started from."""
        config = self.network.config
        blocks = [block for block in config.blocks if block.branch == "net"]
        if config.decision != "gallery" or not blocks:
            return None
        network = Network.build(config, 2, self.network.levels)
        return score_blocks(fit_blocks(blocks, network, self.material), self.material)["top1"]

    def finish(self, enrolled: Sequence[tuple[Entry, bytes]]) -> tuple[Identifier, list[Outcome]]:
        """Test the model. Then every page joins its gallery, but for those that must stay test pages."""
        identifier = self.assemble()
        outcomes = ask(identifier, self.samples("test"))
        scores = {
            "test": closed_set(outcomes),
            "test_net_alone": net_alone(identifier, outcomes),
            "open_set": open_set(identifier, outcomes),
        }
        identifier = replace(identifier, card=replace(identifier.card, scores=scores))
        if identifier.gallery is None:
            return identifier, outcomes
        describer, gallery = identifier.parts()
        entries, members = (list(gallery.entries), {entry.digest for entry in gallery.entries if entry.role != "probe"})
        for row, entry in enumerate(entries):
            # Of the probes with one digest, the first is the whole page.
            if entry.digest not in members:
                entries[row] = replace(entry, role="held out")
                members.add(entry.digest)
        free = [outcome for outcome in outcomes if not outcome.reserved]
        descriptors = np.array([outcome.descriptor for outcome in free]).reshape(len(free), describer.length)
        gallery = Gallery(entries, gallery.descriptors) + Gallery.of([outcome.entry for outcome in free], descriptors)
        sheets = {record.sheet_digest for _, _, record in self.corpus.records}
        carried = ((entry, [decode_page(png)]) for entry, png in enrolled if entry.sheet not in sheets)
        return identifier.with_gallery(gallery + describe_all(describer, identifier.preparation, carried)), outcomes


def _third(page: Page) -> Page:
    width = page.pixels.shape[1]
    return replace(page, pixels=page.pixels[:, width // 3 : 2 * width // 3 + 1], characters=0)
