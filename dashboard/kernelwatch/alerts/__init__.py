"""Turn a report into Markdown, and post it to GitHub and Slack."""
