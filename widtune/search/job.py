"""All that a worker is told about a search. It shares nothing else with the driver, not even a disk."""

import gc
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from threadpoolctl import threadpool_limits

from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.records import Dataset
from widtune.environment import configure
from widtune.evaluation.corpus import Corpus
from widtune.search.space import Space
from widtune.search.storage import Storage
from widtune.training.cache import cached


@dataclass(frozen=True)
class Job:
    id: str
    space: Space
    storage: Storage
    folder: str
    data: dict[str, str]
    local_data: list[Path] | None
    """The data sets' own folders, where the workers run on the driver's machine."""
    local_cache: Path | None
    without: list[str]
    code: dict[str, bytes]
    """The files of the user's own extractors."""
    deadline: float

    @property
    def cache(self) -> Path:
        import ray

        return self.local_cache or Path(
            platformdirs.user_cache_dir("widtune"), f"{self.id}-{ray.get_runtime_context().get_node_id()[:8]}"
        )

    def checkpoint(self, number: int) -> str:
        return f"{self.folder}/trial-{number}.npz"

    def write_code(self, folder: Path) -> None:
        for name, source in self.code.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)

    def enter(self, threads: float) -> Corpus:
        """Ready this process, before it loads Keras. Each node fetches the data once."""
        configure()
        gc.set_threshold(200_000)  # Keras loads a quarter faster.
        _limit_devices(max(1, int(threads)))
        if self.code:
            sys.path.insert(0, str(cached(self.cache, self.code, self.write_code)))

        def fetch(folder: Path) -> None:
            for name, content_hash in self.data.items():
                self.storage.download(f".data/{content_hash}", folder / name)

        folders = self.local_data or [cached(self.cache, self.data, fetch) / name for name in self.data]
        corpus = Corpus([Dataset.open(folder) for folder in folders])
        if [dataset.content_hash for dataset in corpus.datasets] != list(self.data.values()):
            raise OSError("the data set was prepared again while the search ran")
        return corpus


def _limit_devices(threads: int) -> None:
    import ray

    if not ray.get_gpu_ids():  # Ray leaves them all in sight of a worker that was given none.
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    os.environ.update(
        dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), str(threads))
    )
    threadpool_limits(threads)  # NumPy is loaded already.


def own_code(modules: set[str], folders: list[Path]) -> dict[str, bytes]:
    """The Python files of these modules' top packages, looked for in `folders` and then as `import` would."""
    files: dict[str, bytes] = {}
    for top in {module.partition(".")[0] for module in modules} - {"widtune"}:
        spec = importlib.machinery.PathFinder.find_spec(top, list(map(str, folders))) or importlib.util.find_spec(top)
        if spec and spec.submodule_search_locations:
            root = Path(next(iter(spec.submodule_search_locations)))
            files |= {
                path.relative_to(root.parent).as_posix(): path.read_bytes() for path in sorted(root.rglob("*.py"))
            }
        elif spec and spec.origin:
            files[f"{top}.py"] = Path(spec.origin).read_bytes()
        else:
            raise WidtuneError(f"The extractor's module {top!r} is not beside the space, in this folder, or installed.")
    return files
