"""Converting users' models to the forms that the solvers read, with a file for each library."""
