"""Folders to hand over.

`folder` writes one. `deployment` adds what installs and starts it: a `wheel`, and its pinned `requirements`.
"""

from workbench.export.folder import Export, export, export_bundle

__all__ = ["Export", "export", "export_bundle"]
