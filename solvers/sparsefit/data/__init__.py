"""Readers by format, and the encoding of tables."""
