"""Training and inference speed, in patches a second."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from widtune.config import Config
from widtune.search.space import find_space, load_space


def _seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """The best time of each, taken in turns so that a busy moment hits all alike."""
    best = [float("inf")] * len(works)
    for _ in range(rounds + 1):
        for number, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[number] = min(best[number], time.perf_counter() - start)
    return best


def _trial(folder: Path, config: Config):  # noqa: ANN202
    from widtune.data_prep.prepare import prepare
    from widtune.data_prep.synthetic import write_collection
    from widtune.evaluation.corpus import Corpus
    from widtune.training.data import load_data
    from widtune.training.trial import Trial

    dataset = prepare(write_collection(folder / "scans", writers=40, pages=3), folder / "set", progress=False)
    return Trial(config, load_data(Corpus([dataset]), config, "page", folder / "cache"), folder / "cache")


def training(_: Path, folder: Path) -> None:
    """The whole loop, with sampling and augmentation, against the same step on a batch already in memory."""
    nguyen, punjabi = (load_space(find_space(name)) for name in ("nguyen_table1", "punjabi_grid"))
    for config, steps in (
        (Config(), 40),
        (nguyen.config({}), 2),
        (nguyen.config({"extractor": "character"}), 3),
        (punjabi.config({"patch_size": 150, "weights": None}), 2),
    ):
        trainer = _trial(folder, config).trainer
        batch = trainer.sampler.batch(0)
        whole, bare = _seconds(
            lambda trainer=trainer, steps=steps: list(trainer.train(trainer.step + steps)),
            lambda trainer=trainer, steps=steps, batch=batch: [trainer.train_on(*batch) for _ in range(steps)],
        )
        patches = steps * config.batch_size * config.tuple_size
        print(
            f"{config.extractor}: {patches / whole:.0f} patches a second, {bare / whole:.0%} of the bare step",
            flush=True,
        )


def nguyen(_: Path, folder: Path) -> None:
    """The sub-region net, against the same net written plainly in float32 Keras. CPUs without bfloat16 run float32."""
    for precision in ("auto", "float32"):
        _against_stock(folder, load_space(find_space("nguyen_table1")).config({"precision": precision}))


def _against_stock(folder: Path, config: Config) -> None:
    from widtune.models import KerasNet, choose_precision

    trial = _trial(folder, config)
    tuples, labels = trial.trainer.sampler.batch(0)
    import keras

    x = patches = keras.Input((20, 64, 64))
    x = keras.ops.reshape(x, (-1, 64, 64, 1))
    for filters in (32, 64, 256, 1024):
        x = keras.layers.MaxPooling2D()(keras.layers.Conv2D(filters, 5, padding="same", activation="relu")(x))
    stock = keras.Model(patches, keras.layers.Dense(40)(keras.ops.mean(keras.ops.reshape(x, (-1, 320, 1024)), axis=1)))
    stock.compile(keras.optimizers.Adam(1e-4, global_clipnorm=1), keras.losses.SparseCategoricalCrossentropy(True))
    floats, forward = (tuples / 255).astype("float32"), KerasNet(trial.trainer.model)
    for task, ours, theirs in (
        ("training", lambda: trial.trainer.train_on(tuples, labels), lambda: stock.train_on_batch(floats, labels)),
        ("inference", lambda: forward(tuples), lambda: stock.predict_on_batch(floats)),
    ):
        fast, slow = _seconds(ours, theirs)
        print(
            f"{task}, {choose_precision(trial.config)}: {200 / fast:.0f} patches a second "
            f"against {200 / slow:.0f}; ratio {slow / fast:.2f}"
        )


def feeding(_: Path, folder: Path) -> None:
    """The input side alone, in megapixels a second, by the number of processes that cut batches."""
    from joblib import cpu_count

    from widtune.training.feeder import Feeder

    punjabi = load_space(find_space("punjabi_grid")).config({"patch_size": 600, "weights": None})
    for config, steps in ((Config(tuple_size=2, patch_size=48), 200), (punjabi, 40)):
        sampler = _trial(folder, config).trainer.sampler
        for processes in (0, *(2**power for power in range(cpu_count().bit_length()))):
            with closing(Feeder(sampler, processes)) as feeder:
                (seconds,) = _seconds(lambda feeder=feeder, steps=steps: sum(1 for _ in feeder.batches(range(steps))))
            megapixels = steps * math.prod(sampler.batch_shape) / 1e6
            print(f"{config.extractor}, {processes} processes: {megapixels / seconds:.0f}")
