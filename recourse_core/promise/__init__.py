"""The promise: refits of the user's recipe, replays of their retraining, and advice that is safe enough."""
