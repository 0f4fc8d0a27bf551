"""`python -m agree_decode` runs the `agree-decode` program."""

from agree_decode.cli.main import main

if __name__ == "__main__":
    main()
