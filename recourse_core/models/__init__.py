"""One scoring interface over every kind of model; training and refitting."""
