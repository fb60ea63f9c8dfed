"""Tabilet: unattended coding work, approved once and verified by the host."""
