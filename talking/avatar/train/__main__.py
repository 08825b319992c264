import sys

if __name__ == "__main__":
    from talking.cli import main

    main(["train", "avatar", *sys.argv[1:]])
