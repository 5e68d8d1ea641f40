"""The parts of `make bench`; bench/run.py puts them together."""
