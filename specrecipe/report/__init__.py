"""Saved results side by side: in the terminal, as Markdown and as one HTML page."""
