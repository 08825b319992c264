"""Training the face restorer of the 4K stage."""
