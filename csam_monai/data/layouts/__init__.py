"""The ways in which data sets are laid out. `data/find.py` lists those that every task reads."""
