"""The `sparsefit` command."""
