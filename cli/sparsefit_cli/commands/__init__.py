"""One short file for each command: options in, one library call, output out."""
