"""Figures, tables, the HTML page and exports."""
