"""The on-disk format, version 1, and the exports. See docs/format.md."""
