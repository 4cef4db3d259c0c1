"""`python -m tinygrad_edu` is the `tinygrad-edu` command."""

from .cli import main

if __name__ == "__main__":
    main()
