"""What all reports share: the page frame, plots, and figures in words."""
