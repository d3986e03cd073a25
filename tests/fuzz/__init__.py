"""Fuzzing our own parsers with atheris. `python -m fuzz --help` says how."""
