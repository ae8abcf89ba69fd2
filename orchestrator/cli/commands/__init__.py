"""What each command takes, and which call of the API it makes."""
