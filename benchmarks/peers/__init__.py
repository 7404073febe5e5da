"""Baselines built with other libraries. `requirements.txt` defines their separate environment."""
