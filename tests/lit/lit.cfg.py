"""Runs each .mlir file's RUN lines. run_lit.sh supplies the tools through PATH."""

import os

import lit.formats

settings = globals()["config"]  # lit provides it.
settings.name = "apcc"
settings.test_format = lit.formats.ShTest()
settings.suffixes = [".mlir"]
settings.test_exec_root = os.environ["TEST_TMPDIR"]
