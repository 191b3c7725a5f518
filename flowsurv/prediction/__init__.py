"""A user's files as a case; its prediction, and what that rests on."""
