"""Everything that a person sees: traces, summaries and progress bars."""
