"""From a user's files to what one model takes, with the checks that depend on that model."""
