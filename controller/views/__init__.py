"""What people and scripts see: the terminal, JSON events and the HTML report."""
