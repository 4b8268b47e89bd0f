"""Models in files, without pickle. docs/saving.md describes the format."""
