"""One photo to video: the instant engine and Hallo2 behind one function, and text prompts."""
