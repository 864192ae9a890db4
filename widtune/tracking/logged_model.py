"""A model as MLflow stores it: a pyfunc that takes image bytes, with the code that it needs and no pickle."""

import shutil
import warnings
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import widtune
import widtune.data_prep
from widtune.pretrained import BASE
from widtune.tracking.registry import Registry, Version, description
from widtune.tracking.runs import DESCRIPTION

if TYPE_CHECKING:
    from widtune.recognition.identifier import Identifier

MODEL = "identifier"
FORMAT_TAG = "format"
"""Of a version. Those from before format 3 have none."""
NEEDED = (
    *("defusedxml", "filelock", "joblib", "mlflow", "numpy", "onnxruntime", "pillow", "pillow-heif", "platformdirs"),
    *("pydantic", "pypdf", "pypdfium2", "scipy", "threadpoolctl"),
)
"""To answer. Besides MLflow, widtune-runtime has them all."""


def register(registry: Registry, name: str, folder: Path, run_id: str, tags: Mapping[str, str]) -> Version:
    """Log a saved identifier, which is moved from its folder, under a run, and make it the next version of `name`."""
    import mlflow.pyfunc

    with registry.tracker.workspace.scratch() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # It would be someone's handwriting.
        # The source goes along, since no package index has it and a requirement by name could find a stranger's.
        code, ignore = Path(scratch, "widtune"), shutil.ignore_patterns("__pycache__", f"{BASE}.*")
        shutil.copytree(Path(widtune.__file__).parent, code, ignore=ignore)
        shutil.copytree(Path(widtune.data_prep.__file__).parent, code / "data_prep", ignore=ignore, dirs_exist_ok=True)
        mlflow.pyfunc.save_model(
            Path(scratch, "model"),
            loader_module=__name__,
            data_path=str(data := shutil.move(folder, Path(scratch, MODEL))),
            code_paths=[str(code)],
            signature=_signature(),
            pip_requirements=_requirements(keras=_runs_on_keras(Path(data))),
        )
        registry.client.log_artifacts(run_id, str(Path(scratch, "model")), "model")
    return registry.create(name, f"{registry.client.get_run(run_id).info.artifact_uri}/model", run_id, tags)


def register_change(registry: Registry, name: str, write: Callable[[Path], None], tags: Mapping[str, str]) -> Version:
    """A version that `write` saves, made with no training. Its run is closed first, so that none is left running."""
    from widtune.recognition.metadata import FORMAT_VERSION

    client, tags = registry.client, {**tags, FORMAT_TAG: str(FORMAT_VERSION)}
    with registry.tracker.workspace.scratch() as scratch:
        write(scratch / MODEL)
        run = client.create_run(
            registry.tracker.experiment,
            tags={**tags, DESCRIPTION: description(tags)},
            run_name=f"{name} {tags['origin']}",
        )
        client.set_terminated(run.info.run_id, "FAILED")
        version = register(registry, name, scratch / MODEL, run.info.run_id, tags)
    client.set_terminated(run.info.run_id, "FINISHED")
    return version


def load_registered(folder: Path) -> Identifier:
    """Keras is loaded, and the model's own code is run, only for a user's extractor that could not be exported."""
    from widtune.recognition.metadata import read_metadata
    from widtune.recognition.storage import load_identifier

    if not _runs_on_keras(folder):
        return load_identifier(folder)
    from widtune.training.nets import keras_nets, stored_network

    with stored_network(folder, stored := read_metadata(folder)) as network:
        return load_identifier(folder, keras_nets(network, stored.blocks, stored.preparation))


def _runs_on_keras(folder: Path) -> bool:
    return any(folder.glob("*.keras")) and not any(
        (folder / f"{role}.onnx").exists() for role in ("net", "classifier", "gradients")
    )


def fetch(registry: Registry, version: Version) -> Path:
    """The folder of a version's identifier. One on a server is downloaded once."""
    tracker, source = registry.tracker, f"{version.source}/data/{MODEL}"
    if source.startswith("file:"):
        return Path.from_uri(source)
    import mlflow.artifacts

    folder = tracker.workspace.cache("models") / version.run_id
    with tracker.workspace.lock(f"download-{version.run_id}"):
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tracker.workspace.scratch() as scratch:
                Path(
                    mlflow.artifacts.download_artifacts(source, dst_path=str(scratch), tracking_uri=tracker.uri)
                ).rename(folder)
    return folder


def _signature() -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, Object, Property, Schema

    # A page that cannot be judged has only its image and an error.
    kinds: dict[str, Any] = {
        "page": "long",
        "writer": "string",
        "reason": "string",
        "candidates": Array(Object([Property("writer", "string"), Property("probability", "double")])),
        "threshold": "double",
        "calibrated": "boolean",
        "synthetic": "boolean",
        "hands": "long",
        "note": "string",
        "error": "string",
    }
    outputs = [ColSpec(kind, name, required=False) for name, kind in kinds.items()]
    return ModelSignature(Schema([ColSpec("binary", "image")]), Schema([ColSpec("long", "image"), *outputs]))


def _requirements(*, keras: bool) -> list[str]:
    return [f"{name}=={metadata.version(name)}" for name in (*NEEDED, *("keras", "tensorflow") * keras)]


class _Pyfunc:
    def __init__(self, identifier: Identifier) -> None:
        self.identifier = identifier

    def predict(self, model_input: Any, params: Any = None) -> list[Any]:
        """What `identify` gives, with `image` the row of the input."""
        from widtune.recognition.answers import answer_files

        files = [(row, bytes(image)) for row, image in enumerate(model_input["image"])]
        return [answer for answers in answer_files(self.identifier, files) for answer in answers]


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this by name."""
    return _Pyfunc(load_registered(Path(path)))
