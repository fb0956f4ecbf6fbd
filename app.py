"""`emstremo serve`, in the form that a Hugging Face Space runs."""

import sys

from emstremo.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
