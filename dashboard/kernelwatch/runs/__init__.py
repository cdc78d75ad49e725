"""Drive asv: measure commits, check a pull request, bisect a change."""
