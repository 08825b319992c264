"""Starts the app, here or on a Space. `python app.py --help` lists the options."""

from talking.ui.launch import main

if __name__ == "__main__":
    main()
