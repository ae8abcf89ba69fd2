"""What does the work. An executor can report and request, and can decide nothing."""
