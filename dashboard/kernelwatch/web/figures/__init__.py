"""Figures as plain data. They know nothing of pages, and take their colours from the stylesheet."""
