"""Tables: CSV, Parquet and Arrow files, and the encoding of their columns as features."""
