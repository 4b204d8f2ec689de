"""Near-field CSI feedback: simulate channels, compress them to bits, and score the result."""
