"""Looking at a matrix: the summary, the profile, plots and the browser."""
