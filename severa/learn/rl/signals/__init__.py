"""What training learns from and what it watches: the SNR filter, directional critiques, and collapse measures."""
