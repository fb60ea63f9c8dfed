"""Checks, their test reports, and the rules that judge them."""
