"""Times commits of very many staged files, one in each partition of a folder: commit.py TRANSSHIP FOLDER.

The commit is the time from the last staged file to the end. It needs GNU time.
"""

import argparse
import shutil
import time
from pathlib import Path

from tools import expect, timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=lambda path: Path(path).resolve())
    parser.add_argument("folder", type=lambda path: Path(path).resolve(), help="where the files are written")
    parser.add_argument("--files", type=int, nargs="+", default=[25_000, 50_000, 100_000])
    parser.add_argument("--modes", nargs="*", default=["replace", "append"], help="of further commits to each folder")
    options = parser.parse_args()
    source, output = options.folder / "commit.csv", options.folder / "commit-out"
    print("| Files | Into | Whole copy | Commit | For each file | Peak |")
    for count in options.files:
        shutil.rmtree(output, ignore_errors=True)
        source.write_text("id,part\n" + "".join(f"{number},{number}\n" for number in range(count)))
        present = 0
        for mode in ["", *options.modes]:
            flags = ["--key", "id", "--set", "partition_by=part", *(["--mode", mode] if mode else [])]
            figures, ended = timed(options.transship, "copy", source, f"{output}/", *flags), time.time()
            written = [path.stat().st_mtime for path in output.glob("commit/part=*/*.parquet")]
            present = count + (present if mode == "append" else 0)
            expect("the number of files", len(written), present)
            commit = ended - max(written)
            cells = [f"{figures.seconds:.1f} s", f"{commit:.1f} s", f"{commit / count * 1e6:.0f} µs"]
            into = f"as many, by {mode}" if mode else "an empty folder"
            print(f"| {count:,} | {into} | {' | '.join(cells)} | {figures.peak_mb:.0f} MB |", flush=True)
    shutil.rmtree(output)
    source.unlink()


if __name__ == "__main__":
    main()
