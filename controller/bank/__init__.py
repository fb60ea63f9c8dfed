"""The Markdown memory bank: read leniently, written strictly, byte for byte."""
