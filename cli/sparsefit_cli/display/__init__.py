"""Everything that a person sees: traces, summaries, progress bars and plots."""
