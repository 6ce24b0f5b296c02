"""Keeps runs on disk until the server has given a receipt for them."""
