"""apcc from Python."""

from apcc.errors import ExportError, ExportWarning
from apcc.export import Export, export
from apcc.export.weightless import parameters_on_meta

__all__ = ["Export", "ExportError", "ExportWarning", "export", "parameters_on_meta"]
