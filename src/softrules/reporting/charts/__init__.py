"""Charts as plain geometry, and their renderers: SVG for the report, Matplotlib for plots."""
