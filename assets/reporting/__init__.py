"""Reports and exported files: HTML, Markdown, plots and tables."""
