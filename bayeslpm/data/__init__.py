"""Networks, how they are read, and walks and spectra on them."""
