import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # for this package, and what the benchmarks share
    from commands.growth import main

    main()
