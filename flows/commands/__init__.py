"""One module for each command, with a Typer function `command`. They import little, so that help is quick."""
