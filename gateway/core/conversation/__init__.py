"""What ties a request to earlier ones: remembered answers, retries and replies to questions."""
