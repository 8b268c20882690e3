"""Readers by format, table encoding, and result folders."""
