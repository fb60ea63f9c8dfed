"""Dockerfile templates, and the script that makes the base image without a registry."""
