"""What Tabilet keeps on disk. Knows nothing of Docker or of models' wires."""
