"""Where widtune meets Ray, MLflow, S3 and the system."""

import subprocess
import sys
from unittest import mock

import pytest
from mlflow.exceptions import MlflowException

from widtune.api import WidtuneError
from widtune.api.session import opened
from widtune.search.storage import Storage


def test_a_number_in_a_message_is_no_refused_login(tmp_path):
    with pytest.raises(WidtuneError, match="run 4013 is gone"), opened(tmp_path) as session:
        session.tracker.close_dead_runs()
        raise MlflowException("run 4013 is gone")


def test_a_bucket_on_amazon_is_reached_in_its_own_region():
    with mock.patch("widtune.search.storage.fs") as fs:
        Storage.at("s3://letters/searches").exists("a")
    fs.resolve_s3_region.assert_called_once_with("letters")
    assert fs.S3FileSystem.call_args.kwargs["region"] is fs.resolve_s3_region.return_value


def test_no_module_of_ours_needs_one_that_windows_lacks():
    script = (
        "import sys, psutil; sys.modules['resource'] = None;"
        "import widtune.cli, widtune.search.worker, widtune.api.searching, widtune.api.identifying"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
