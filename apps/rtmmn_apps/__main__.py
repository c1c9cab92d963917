"""`python -m rtmmn_apps`, for starting a command with a known interpreter."""

from rtmmn_apps.cli import main

if __name__ == "__main__":
    main(prog_name="rtmmn")
