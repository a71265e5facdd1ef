import sys

from LungCADLib.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
