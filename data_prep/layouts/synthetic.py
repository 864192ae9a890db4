"""A folder a writer, written by the generator of synthetic handwriting."""

from widtune.data_prep.layouts.folders import list_folders
from widtune.data_prep.samples import Layout

MARKER = "SYNTHETIC.txt"

LAYOUT = Layout("synthetic", lambda source, files: (source / MARKER).is_file(), list_folders)
