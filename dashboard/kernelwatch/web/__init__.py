"""The dashboard: Dash pages, figures and the JSON API."""
