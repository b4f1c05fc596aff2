"""The command line.

`main`, `program`, `options`, `terminal` and the five commands are imported for `--help`, so they import NumPy
and the library only inside functions. The other modules are the commands' parts.
"""
